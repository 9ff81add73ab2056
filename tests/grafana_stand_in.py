"""The routes of Grafana that Spanward calls, holding requests to what its HTTP API reference asks of them."""

import json
import re
import threading
import time
import urllib.parse
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

UID = r"([\w-]{1,40})"
RULE_KEYS = {"condition", "data", "execErrState", "folderUID", "for", "noDataState", "orgID", "ruleGroup", "title"}


class Invalid(Exception):
    def __init__(self, message, status=400):
        self.answer = status, {"message": message}


def need(condition, message, status=400):
    if not condition:
        raise Invalid(message, status)


class GrafanaStandIn:
    """Each of `failures` spoils a write after it is done, as when an answer is lost: a status, or "slow"."""

    TOKEN = "stand-in-token"

    def __init__(self):
        self.annotations, self.failures = [], []
        self.sources, self.folders, self.dashboards, self.rules, self.intervals = {}, {}, {}, {}, {}
        stand_in = self

        class Handler(BaseHTTPRequestHandler):
            def answer(self):
                body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "null")
                try:
                    status, content = 200, stand_in.handle(self.command, self.path, self.headers, body)
                except Invalid as refusal:
                    status, content = refusal.answer
                encoded = json.dumps(content).encode()
                self.send_response(status)
                self.send_header("Content-Type", "application/json")
                self.send_header("Content-Length", str(len(encoded)))
                self.end_headers()
                self.wfile.write(encoded)

            do_GET = do_POST = do_PATCH = do_PUT = do_DELETE = answer

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}/grafana"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def handle(self, method, target, headers, body):
        url = urllib.parse.urlsplit(target)
        need(headers.get("Authorization") == f"Bearer {self.TOKEN}", "Unauthorized", 401)
        need(body is None or headers.get_content_type() == "application/json", "not JSON", 415)
        for route, act in self._routes(body, urllib.parse.parse_qs(url.query)).items():
            if match := re.fullmatch(route.replace(" ", " /grafana/api"), f"{method} {url.path}"):
                answer = act(*match.groups())
                failure = self.failures.pop(0) if self.failures and method != "GET" else None
                time.sleep(failure == "slow")
                need(failure in (None, "slow"), "spoiled", failure)
                return {"message": "done"} if answer is None else answer
        raise Invalid("Not found", 404)

    def _routes(self, body, query):
        def found(things, uid):
            need(uid in things, "Not found", 404)
            return things[uid]

        def add(things, *keys):
            need(all(body.get(key) for key in keys) and re.fullmatch(UID, body["uid"]), "bad request data")
            need(body["uid"] not in things, "already exists", 409)
            things[body["uid"]] = body

        def annotate(number=None):
            need(body.get("text") and isinstance(body["time"], int), "bad request data")
            need(all(len(tag) <= 100 for tag in body["tags"]), "tag too long")
            if number is None:
                self.annotations.append({"id": len(self.annotations) + 1})
            annotation = self.annotations[int(number or 0) - 1]
            annotation |= body
            return {"id": annotation["id"]}

        def save_dashboard():
            board = body["dashboard"]
            need(board.get("title") and not board.get("id") and body["folderUid"] in self.folders, "bad dashboard")
            need(body.get("overwrite") or board["uid"] not in self.dashboards, "version-mismatch", 412)
            self.dashboards[board["uid"]] = board

        def check_rule(rule):
            need(rule.keys() >= RULE_KEYS and rule["folderUID"] in self.folders, "invalid alert rule")
            need(rule["condition"] in (stage["refId"] for stage in rule["data"]), "condition is not a query")
            need(all(stage["datasourceUid"] in (*self.sources, "__expr__") for stage in rule["data"]), "no data source")

        def save_group(folder, name):
            need(folder in self.folders and body["interval"] % 10 == 0, "invalid rule group")
            for rule in body["rules"]:
                check_rule(rule)
                found(self.rules, rule["uid"])
            self.intervals[name] = body["interval"]

        rules, tags = "/v1/provisioning/alert-rules", set(query.get("tags", []))
        return {
            "GET /annotations": lambda: [each for each in self.annotations if tags <= set(each["tags"])],
            "POST /annotations": annotate,
            r"PATCH /annotations/(\d+)": annotate,
            r"DELETE /annotations/(\d+)": lambda number: self.annotations.pop(int(number) - 1),
            f"GET /datasources/uid/{UID}(?:/health)?": lambda uid: found(self.sources, uid),
            "POST /datasources": lambda: add(self.sources, "name", "type", "url", "access"),
            f"GET /folders/{UID}": lambda uid: found(self.folders, uid),
            "POST /folders": lambda: add(self.folders, "title"),
            f"GET /dashboards/uid/{UID}": lambda uid: found(self.dashboards, uid),
            "POST /dashboards/db": save_dashboard,
            f"GET {rules}/{UID}": lambda uid: found(self.rules, uid),
            f"POST {rules}": lambda: check_rule(body) or add(self.rules),
            f"PUT {rules}/{UID}": lambda uid: check_rule(body) or found(self.rules, uid).update(body),
            f"PUT /v1/provisioning/folder/{UID}/rule-groups/{UID}": save_group,
        }
