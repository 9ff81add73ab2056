"""Who may do what, also behind a proxy."""

import http.client
import json
import ssl

from clouds import PASSWORD, Cloud, ask
from services import Process, eventually, free_port, program, spanward
from spanward_cli.site import certificates
from spanward_cloud.database.accounts import Role


def test_removing_the_last_user_opens_nothing(tmp_path):
    cloud = Cloud(tmp_path)
    alarm, tokens = cloud.raise_alarm(), cloud.add_users(viewer=Role.VIEWER)
    with cloud.database.transaction():
        cloud.database.accounts.remove("viewer", 0, "test")
    with cloud.console() as url:
        acknowledge = f"{url}/api/alarms/{alarm.id}/acknowledge"
        assert [ask(acknowledge, {}, **sent)[0] for sent in ({}, {"Authorization": tokens["viewer"]})] == [401, 401]


def test_only_an_administrator_manages_and_one_remains(tmp_path):
    cloud = Cloud(tmp_path)
    tokens = cloud.add_users(duty=Role.OPERATOR, chief=Role.ADMINISTRATOR)
    chief = {"Authorization": tokens["chief"]}
    with cloud.console() as url:
        paths = "structures", "structures/a/description", "structures/a/retire", "structures/a/layout"
        paths += "structures/a/nodes", "structures/a/nodes/n1/retire", "recipients", "recipients/1/test", "users"
        assert {ask(f"{url}/api/{path}", {}, Authorization=tokens["duty"])[0] for path in paths} == {403}
        paths = "manage", "manage/a", "api/users", "api/recipients", "api/audit"
        assert {ask(f"{url}/{path}", Authorization=tokens["duty"])[0] for path in paths} == {403}
        assert ask(f"{url}/api/users/duty", None, "DELETE", Authorization=tokens["duty"])[0] == 403
        assert ask(f"{url}/api/users/chief", None, "DELETE", **chief)[0] == 422
        assert ask(f"{url}/api/users", {"name": "chief", "role": "viewer"}, **chief)[0] == 422
        assert ask(f"{url}/api/users", {"name": "duty", "role": "viewer"}, **chief)[0] == 204
        assert ask(f"{url}/api/models/a/retrain", {}, Authorization=tokens["duty"])[0] == 403
        deed = ask(f"{url}/api/audit", **chief)[1][0]
    assert (deed["who"], "duty" in deed["what"], "viewer" in deed["what"]) == ("chief", True, True)


def test_a_new_password_keeps_the_role_and_says_what_it_ends(tmp_path):
    (tmp_path / "site.toml").write_text("")
    cloud = Cloud(tmp_path / "spanward-data" / "cloud")
    cloud.add_users(duty=Role.OPERATOR)
    said = spanward("user", "add", "duty", "--config", tmp_path / "site.toml", input="another password").stdout
    assert said == "duty can log in as operator. Their earlier tokens and sessions have ended.\n"


def test_the_api_is_described_whole(tmp_path):
    with Cloud(tmp_path).console() as url:
        described, page = ask(f"{url}/openapi.json")[1], ask(f"{url}/docs")[1].decode()
        assert ask(f"{url}/api/alarms?structure=nowhere")[0] == 404
    assert [scheme["scheme"] for scheme in described["components"]["securitySchemes"].values()] == ["bearer"]
    assert all(word in page for word in ("unshelve", "rollback", "false alarm", "until", "days"))


_NGINX = """
daemon off; master_process off; pid {folder}/nginx.pid; error_log stderr; events {{}}
http {{
  access_log off; {temporary}
  server {{
    listen 127.0.0.1:{port} ssl; ssl_certificate {folder}/crt; ssl_certificate_key {folder}/key;
    location / {{
      proxy_pass http://127.0.0.1:{console};
      proxy_set_header Host $http_host;
      proxy_set_header X-Forwarded-For $proxy_add_x_forwarded_for;
      proxy_set_header X-Forwarded-Proto $scheme;
    }}
  }}
}}"""


def test_behind_a_tls_proxy_one_persons_failures_lock_nobody_else_out(tmp_path, browser):
    def log_in(name, password, address):
        link = http.client.HTTPSConnection("127.0.0.1", port, context=trusting, source_address=(address, 0))
        body = json.dumps({"name": name, "password": password})
        link.request("POST", "/api/session", body, {"Content-Type": "application/json"})
        with link.getresponse() as response:
            return response.status

    cloud, port, console = Cloud(tmp_path), free_port(), free_port()
    cloud.add_users(duty=Role.OPERATOR, chief=Role.ADMINISTRATOR)
    alarm, authority = cloud.raise_alarm(), certificates.authority(tmp_path / "ca.key", tmp_path / "ca.crt")
    certificates.issue(authority, "127.0.0.1", tmp_path / "key", tmp_path / "crt")
    trusting = ssl.create_default_context(cafile=tmp_path / "ca.crt")
    temporary = " ".join(f"{use}_temp_path {tmp_path};" for use in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    (config := tmp_path / "nginx.conf").write_text(
        _NGINX.format(folder=tmp_path, port=port, console=console, temporary=temporary)
    )
    with (
        cloud.console(console_port=console, console_url=f"https://127.0.0.1:{port}") as url,
        Process(tmp_path / "nginx.log", [program("nginx", "nginx"), "-e", "stderr", "-c", config]),
    ):
        eventually(lambda: ask(f"{url}/api/structures", context=trusting)[0] == 401, 20)
        assert [log_in("duty", "a guess", "127.0.0.2") for _ in range(6)] == [401] * 5 + [429]
        assert {log_in(f"name{number}", "a guess", "127.0.0.2") for number in range(23)} == {401}
        assert [log_in("chief", PASSWORD, "127.0.0.2") for _ in range(3)] == [204] * 3
        page = browser.new_context(ignore_https_errors=True).new_page()
        page.goto(f"{url}/login")
        page.get_by_label("Name").fill("duty ")
        page.get_by_label("Password").press_sequentially(f"{PASSWORD}\n")
        page.get_by_role("link", name="Structural ·").click()
        page.click("#acknowledge")
        eventually(lambda: cloud.case(alarm).seen, 10)
        assert [(cookie["secure"], cookie["httpOnly"]) for cookie in page.context.cookies()] == [(True, True)]
        page.context.close()
