"""What is shipped for Grafana: its queries on real InfluxDB, its shape against Grafana's schemas, and its delivery."""

import json
import re
import time
from collections import Counter

import jsonschema
import numpy as np
import pytest
import yaml
from msgspec.structs import replace

import services
import stories
from clouds import AGES_S, Cloud
from services import spanward, spanward_json
from spanward.indicators import MODES
from spanward.indicators.environment import air_temperature_c
from spanward.monitor.alarms import Alarm, Finding
from spanward.settings import Structure
from spanward.wire.messages import Gap, IntervalResult, WindowResult
from spanward_cloud.background import Outage
from spanward_cloud.feeds.grafana.annotations import AnnotationFeed
from spanward_cloud.feeds.grafana.build.__main__ import built
from spanward_cloud.feeds.grafana.client import Grafana
from spanward_cloud.feeds.grafana.provisioning import DASHBOARDS, push, shipped
from spanward_cloud.feeds.influx.feed import InfluxFeed
from spanward_cloud.settings import Influx, Service
from spanward_sim.scenario import Fault, Shock

ALARM = Alarm("a", "structural", stories.START_NS, Finding("structural", ("n1",), 'A "quoted", <b>odd</b> text\\', 0))
NAME = 'North, "old" <b>=1\\'


@pytest.fixture(scope="module")
def filled(tmp_path_factory, model):
    """Two structures. The first has its earliest hours backfilled after the rest."""
    folder = tmp_path_factory.mktemp("filled")
    cloud = Cloud(
        folder,
        model,
        (Structure("a", NAME, latitude=45.5, longitude=9.25, fresh_s=AGES_S), Structure("b", fresh_s=AGES_S)),
    )
    with services.InfluxDB(folder) as influxdb:
        feed = InfluxFeed(Influx(influxdb.url), cloud.snapshot)
        later = list(stories.recorded(126, 140, damage=stories.DAMAGE))
        events = cloud.stream(later[:-5]) + cloud.stream(later[-5:], raw=["n4"])
        cloud.stream(stories.later(5, nodes=3, faults=(Fault("n2", "stuck"),)), "b", learning=True)
        cloud.send([Gap("n1", later[0].start_ns, later[0].end_ns, 60, "not received")])
        while feed.step(cloud.database):
            pass
        events = cloud.stream(stories.later(6, shocks=(Shock("impact", 122.1, 1.5, 44),))) + events
        cloud.gateway(refused=3, backlog_bytes=1234)
        cloud.tick()
        while feed.step(cloud.database):
            pass
        yield influxdb, cloud, events, later


def test_every_query_gives_what_the_pipeline_found(filled, model):
    influxdb, cloud, events, traces = filled
    mode_name, mode = next(iter(MODES.learned(model.baseline).named.items()))
    macros = {"$structure": "a", "$node": "n4", "$mode_hz": mode_name, "$__interval": "10m"}
    macros["$timeFilter"] = f"time > {stories.START_NS} AND time <= {stories.START_NS + 8 * 86400 * 10**9}"
    live = f"time > {time.time_ns() - 120 * 10**9} AND time <= now()"

    def rows(query, **overrides):
        return influxdb.rows(re.sub(r"\$\w+", lambda macro: (macros | overrides)[macro[0]], query))

    panels = {}
    for name in DASHBOARDS:
        for panel in shipped(name)["panels"]:
            recent = {"$timeFilter": live} if name == "pipeline" and panel["title"] != "Gaps" else {}
            panels[name, panel["title"].partition(" (")[0]] = rows(panel["targets"][0]["query"], **recent)

    def column(dashboard, title, *names, **where):
        """Each panel is asked for once, so that none is left unchecked."""
        found = [row for row in panels.pop((dashboard, title)) if where.items() <= row.items()]
        return [row[names[0]] if len(names) == 1 else tuple(row[name] for name in names) for row in found]

    intervals = sorted((e for e in events if isinstance(e, IntervalResult)), key=lambda interval: interval.end_ns)
    windows = [
        [e for e in events if isinstance(e, WindowResult) and s.start_ns < e.end_ns <= s.end_ns] for s in intervals
    ]
    healths = [next(health for health in interval.nodes if health.node == "n4") for interval in intervals]
    found_hz = [min((m.frequency_hz for m in s.modes), key=lambda hz: abs(hz - mode.frequency_hz)) for s in intervals]
    assert len(intervals) == 11

    counts = [column("fleet", title, "sum") for title in ("Alarm", "Watch", "Cannot tell", "No change detected")]
    assert counts == [[1], [0], [0], [0]]
    assert column("fleet", "Structures, worst first", "structure", "Name", "State", "Open alarms") == [
        ("a", NAME, "alarm", 2),
        ("b", "b", "learning", 1),
    ]
    assert column("fleet", "Map", "latitude", "longitude", structure="a") == [(45.5, 9.25)]
    assert column("fleet", "Open alarms", "structure", "kind") == [
        ("a", "structural"),
        ("b", "sensor"),
        ("a", "impact"),
    ]

    assert column("structure", "State now", "last") == [0]
    messages = [case.alarm.finding.message for case in cloud.database.cases.during("a", 0, 2**62)]
    assert column("structure", "Alarms", "message") == messages
    evidence = column("structure", "Evidence of a change", "Modes")
    assert evidence[0] < 0.75 < 1 < evidence[-1] == cloud.ingest.monitors["a"].status().assessment.of("modes").evidence
    scores = [
        np.mean(at_node)
        for of_interval in windows
        if (at_node := [w.verdict.score for w in of_interval if w.node == "n4"])
    ]
    assert column("structure", "LSNN score", "mean", node="n4") == pytest.approx(scores, abs=1e-3)
    band = column("structure", "Mode at $mode_hz Hz against its expected band", "Found", "Healthy from", "Healthy to")
    assert [found for found, _, _ in band][:10] == pytest.approx(found_hz[:10], abs=1e-4)
    assert [low < found < high for found, low, high in band][:10] == [True] * 3 + [False] * 7
    changes = column("structure", "Modes: change after temperature", "median", mode_hz=mode_name)
    assert changes[:10] == pytest.approx([0] * 3 + [-0.023] * 7, abs=0.007)
    assert column("structure", "Temperature", "mean") == pytest.approx([air_temperature_c(s) for s in intervals], abs=6)
    assert column("structure", "Traffic: windows in a record", "mean") == [len(of_interval) for of_interval in windows]
    assert column("structure", "Traffic: loudest window, RMS", "max") == [
        max(w.rms_g for w in of_interval) for of_interval in windows if of_interval
    ]
    assert column("structure", "Tilt after temperature", "median", channel="n4_x") == pytest.approx([0] * 11, abs=0.05)

    assert column("node", "Sensor fault", "last") == ["none"] * 11
    assert column("node", "Waveform, last five minutes", "z")[::-1] == traces[-2].acceleration_g()[:, 2].tolist()
    spectra = panels.pop(("node", "Spectrum"))
    assert (
        Counter(max((name for name in row if name != "time"), key=row.get) for row in spectra[3:]).most_common(1)[0][0]
        == "3.75"
    )
    assert [row["49"] for row in spectra] == [health.spectrum[195] - 60 for health in healths]
    for title, field in (("Noise, RMS", "noise_g"), ("Hardest half second", "level_g"), ("Reading at rest", "mean_g")):
        assert column("node", title, "z") == [getattr(health.channels[2], field) for health in healths]
    assert column("node", "Temperature", "mean") == [health.temperature_c for health in healths]

    assert column("pipeline", "Problems in the cloud", "sum") == [0]
    assert set(column("pipeline", "Model version", "structure", "last")) == {("a", model.id), ("b", "none")}
    assert column("pipeline", "Lag: age of the newest data", "max", structure="b")[-1] == pytest.approx(
        time.time() - stories.START_NS / 1e9 - 124.17 * 3600, abs=200
    )
    assert column("pipeline", "Backlog on the gateway", "max")[-1] == 1234
    assert column("pipeline", "Gateway online", "min")[-1] == 1
    assert column("pipeline", "Messages refused since its start", "max")[-1] == 3
    assert column("pipeline", "Gaps", "node", "seconds", "frames") == [("n1", 60, 60)]
    assert not panels

    variables = {
        v["name"]: [row["value"] for row in rows(v["query"])]
        for name in DASHBOARDS
        for v in shipped(name)["templating"].get("list", [])
    }
    assert (variables["structure"], variables["node"]) == (["a", "b"], ["n1", "n2", "n3", "n4", "n5"])
    assert mode_name in variables["mode_hz"]
    firing = {
        rule["labels"]["kind"]: [row.get("structure") for row in found if row["last"] > 0 and "cloud" not in row]
        for rule in shipped("rules")
        if (found := rows(rule["data"][0]["model"]["query"], **{"$timeFilter": live}))
    }
    assert firing == {
        "structural": ["a"],
        "sensor": ["b"],
        "impact": ["a"],
        "tilt": [],
        "link": [],
        "status": [],
        "silent": [],
    }
    silence = shipped("rules")[-1]
    query = silence["data"][0]["model"]["query"]
    assert not rows(query, **{"$timeFilter": "time > now() + 1m"})
    deaf = [row["last"] for row in rows(query, **{"$timeFilter": "time > now() - 1d AND time < now() + 4m"})]
    assert (0 in deaf[-4:], deaf[-1]) == (True, 1)
    assert silence["noDataState"] == "Alerting"


def test_what_is_shipped_is_current_and_fits_grafanas_schemas(data):
    def validate(value, name, definition):
        schemas = (
            json.loads((data.parent / "grafana-schemas" / f"{n}.jsonschema.json").read_text()) for n in ("common", name)
        )
        definitions = {key: found for schema in schemas for key, found in schema["definitions"].items()}
        jsonschema.validate(value, {"$ref": f"#/definitions/{definition}", "definitions": definitions})

    assert {name: json.loads(text) for name, text in built().items()} == {
        name: shipped(name) for name in (*DASHBOARDS, "rules")
    }, "run `make dashboards`"
    for dashboard in map(shipped, DASHBOARDS):
        validate(dashboard, "dashboard", "Dashboard")
        for panel in dashboard["panels"]:
            if "options" in panel:
                validate(panel["options"], panel["type"].replace("-", ""), "Options")
            if "custom" in panel.get("fieldConfig", {}).get("defaults", {}):
                validate(panel["fieldConfig"]["defaults"]["custom"], panel["type"].replace("-", ""), "FieldConfig")
    for rule in shipped("rules"):
        validate(rule | {"data": [stage | {"model": {}} for stage in rule["data"]]}, "alerting", "Rule")
        validate(rule["data"][1]["model"], "expr", "TypeReduce")
        validate(rule["data"][2]["model"], "expr", "TypeThreshold")


@pytest.fixture
def client(grafana, monkeypatch):
    monkeypatch.setenv("TOKEN", grafana.TOKEN)
    return Grafana(Service(grafana.url, "TOKEN"), timeout_s=0.5)


@pytest.mark.parametrize("failure", [401, 429, 503, "slow"])
def test_an_alarm_is_one_annotation_even_when_an_answer_is_lost(tmp_path, grafana, client, failure):
    database, feed = Cloud(tmp_path).database, AnnotationFeed(client)
    for alarm in (ALARM, replace(ALARM, cleared_ns=ALARM.raised_ns + 10**9)):
        with database.transaction():
            database.cases.follow(alarm, 0)
        grafana.failures.append(failure)
        with pytest.raises(Outage):
            feed.step(database)
        assert (feed.step(database), feed.step(database)) == (True, False)
    (annotation,) = grafana.annotations
    assert annotation["timeEnd"] - annotation["time"] == 1000
    assert "&lt;b&gt;" in annotation["text"]
    wanted = shipped("structure")["annotations"]["list"][0]["target"]["tags"]
    assert {tag.replace("$structure", "a") for tag in wanted} < set(annotation["tags"])


def test_a_push_rides_out_failures_and_can_be_repeated(grafana, client):
    grafana.failures += [429, 500, "slow", None, 503, None, None, None, 502]
    for _ in range(2):
        push(client, "http://127.0.0.1:8086", "spanward", pause_s=0.01)
        assert (len(grafana.sources), len(grafana.dashboards), len(grafana.rules), grafana.intervals) == (
            1,
            4,
            7,
            {"spanward": 10},
        )
    assert not grafana.failures


def test_provisioning_files_hold_no_secret_and_point_at_each_other(tmp_path):
    files = spanward_json("grafana", "--out", tmp_path, "--seen-as", "/etc/grafana/provisioning")["files"]
    source, provider, alerting = (
        yaml.safe_load((tmp_path / name / "spanward.yaml").read_text())
        for name in ("datasources", "dashboards", "alerting")
    )
    assert source["datasources"][0]["secureJsonData"] == {"password": "$INFLUXDB_PASSWORD"}
    assert provider["providers"][0]["options"]["path"] == "/etc/grafana/provisioning/dashboards/spanward"
    assert {rule["data"][0]["datasourceUid"] for rule in alerting["groups"][0]["rules"]} == {
        source["datasources"][0]["uid"]
    }
    assert len(files) == 3 + len(list((tmp_path / "dashboards" / "spanward").iterdir())) == 7


def test_doctor_makes_each_round_trip_and_names_each_remedy(tmp_path, mosquitto, influxdb, grafana, monkeypatch):
    def doctor(status):
        checks = json.loads(spanward("doctor", "--config", config, "--json", status=status).stdout)["checks"]
        return [check["detail"] if not check["ok"] else "ok" for check in checks]

    (config := tmp_path / "site.toml").write_text(f"""
        mqtt.port = {mosquitto.port}
        cloud = {{influxdb.url = "{influxdb.url}", grafana = {{url = "{grafana.url}", token_env = "TOKEN"}}}}""")
    monkeypatch.setenv("TOKEN", grafana.TOKEN)
    assert doctor(1) == ["ok", "ok", "annotations work, but the dashboards are missing: run `spanward grafana`"]
    spanward("grafana", "--push", "--config", config)
    assert (doctor(0), grafana.annotations) == (["ok"] * 3, [])
    monkeypatch.setenv("TOKEN", "expired")
    mosquitto.kill()
    influxdb.kill()
    for detail, remedy in zip(
        doctor(1), ("cannot be reached", "check url, and that it runs", "401: check token_env"), strict=True
    ):
        assert remedy in detail
