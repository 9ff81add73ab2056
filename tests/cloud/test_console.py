"""The console's guards, API, pages and reports."""

import csv
import io
import ssl

import pytest
from fastapi import HTTPException

import stories
from clouds import HOSTILE, PASSWORD, Cloud, ask
from services import free_port, serious_faults, spanward, spanward_json
from spanward.errors import InputError
from spanward.recordings.recording import Recording
from spanward.wire.messages import ShockEvent
from spanward_cli.site import certificates
from spanward_cloud.console.guard import LoginThrottle
from spanward_cloud.database.accounts import Role


@pytest.mark.parametrize("width", [1280, 360])
def test_every_page_fits_draws_its_charts_and_keeps_text_as_text(eventful, browser, width):
    url, alarms, cloud, _ = eventful
    page, errors = browser.new_page(viewport={"width": width, "height": 800}), []
    page.on("pageerror", lambda error: errors.append(error))
    page.on("request", lambda request: request.url.startswith(url) or errors.append(request.url))
    charts = {
        "/": 0,
        "/alarms": 0,
        "/models": 0,
        "/models/a": 0,
        "/gateways": 0,
        "/manage": 0,
        "/manage/a": 0,
        "/report": 0,
        "/structures/a": 7,
        "/structures/a/report": 4,
    }
    for path, count in (charts | {f"/alarms/{alarms['structural']}": 3, f"/alarms/{alarms['impact']}": 2}).items():
        cloud.tick()
        page.goto(url + path)
        if count:
            page.locator(".chart .scatterlayer .trace").first.wait_for(state="attached")
            page.locator(".chart .main-svg:first-child").nth(count - 1).wait_for()
        assert HOSTILE in page.inner_text("main"), path
        assert page.evaluate("document.documentElement.scrollWidth") <= width, path
        assert (page.locator("main img").count(), errors, serious_faults(page)) == (0, [], []), path
    page.close()


def test_the_api_tells_the_same_and_openapi_describes_it(eventful):
    url, alarms, cloud, _ = eventful
    cloud.tick()
    fleet = ask(f"{url}/api/structures")[1]
    assert [(view["structure"], view["state"], view["stale"]) for view in fleet] == [
        ("a", "alarm", False),
        ("never", "cannot tell", True),
    ]
    values = {"structure": "a", "node": "n4", "alarm": alarms["structural"]}
    for path, methods in ask(f"{url}/openapi.json")[1]["paths"].items():
        assert all(operation["description"] for operation in methods.values())
        if "get" in methods:
            assert ask(url + path.format(**values))[0] == 200, path
            assert "{" not in path or ask(url + path.format(**dict.fromkeys(values, "x'--")))[0] == 404, path
    assert [
        ask(url + path)[0]
        for path in ("/docs", "/structures/never", "/structures/never/report", "/structures/a?days=x")
    ] == [200, 200, 200, 422]
    before, after = ask(f"{url}/api/alarms/{alarms['structural']}/spectra")[1]
    peaks_hz = [
        max((d, hz) for d, hz in zip(s["density_ug_per_root_hz"], s["frequencies_hz"], strict=True) if hz < 4.5)[1]
        for s in (before, after)
    ]
    assert peaks_hz == pytest.approx([3.9, 3.78], abs=0.05)


def test_downloads_read_back_and_hold_no_formula(eventful, tmp_path):
    url, alarms, _, _ = eventful
    rows = list(csv.DictReader(io.StringIO(ask(f"{url}/api/alarms.csv")[1].decode("utf-8-sig"))))
    assert (rows[-1]["action"], rows[-1]["note"]) == ("comment", f"'{HOSTILE}")
    (tmp_path / "evidence.zip").write_bytes(ask(f"{url}/api/alarms/{alarms['impact']}/evidence.zip")[1])
    traces = list(Recording([tmp_path / "evidence.zip"]))
    assert {trace.node for trace in traces} == {"n3", "n4"}
    assert max(abs(trace.acceleration_g()[:, 2] - 1).max() for trace in traces) > 0.5


def test_the_report_accounts_for_the_period(eventful, tmp_path, browser):
    *_, config = eventful
    period = "--from", "2025-06-07", "--until", "2025-06-07T16:00", "--config", config
    report = spanward_json("report", "a", *period, "--out", tmp_path / "report.html")
    assert (report["records"], report["surveyed_share"]) == (8, pytest.approx(1 / 12))
    assert [(node["node"], node["lost_s"]) for node in report["nodes"]] == [("n1", 60), ("n3", 0), ("n4", 0)]
    assert [story["alarm"]["kind"] for story in report["alarms"]] == ["structural", "impact"]
    page = browser.new_page()
    page.goto((tmp_path / "report.html").as_uri())
    page.locator("#thermal .scatterlayer .point").first.wait_for()
    assert HOSTILE in page.inner_text("main")
    assert "It has: a" in spanward("report", "b", *period, status=2).stderr


@pytest.fixture
def guarded(tmp_path):
    cloud = Cloud(tmp_path)
    (case,) = cloud.send([ShockEvent("n1", "z", stories.START_NS, 1.0, 9.0)])
    tokens = cloud.add_users(**{role.value: role for role in Role})
    with cloud.console() as url:
        yield url, f"{url}/api/alarms/{case.alarm.id}/acknowledge", tokens, cloud


def test_only_users_read_and_only_operators_act_and_only_from_here(guarded):
    url, acknowledge, tokens, cloud = guarded
    paths = [
        path.format(structure="a", node="n", alarm="x")
        for path, methods in ask(f"{url}/openapi.json")[1]["paths"].items()
        if "get" in methods
    ]
    assert {ask(url + path)[0] for path in (*paths, "/", "/alarms", "/charts/structures/a")} == {401}
    assert ask(f"{url}/api/structures", Authorization=tokens["viewer"])[0] == 200
    assert ask(acknowledge, {}, Authorization=tokens["viewer"])[0] == 403
    for header, value, status in (
        ("Origin", "http://127.0.0.1:1", 403),
        ("Sec_Fetch_Site", "cross-site", 403),
        ("Content_Type", "text/plain", 415),
        ("Host", "elsewhere.example", 400),
    ):
        assert ask(acknowledge, {}, Authorization=tokens["operator"], **{header: value})[0] == status
    assert [ask(acknowledge, {}, Authorization=tokens["operator"])[0] for _ in range(2)] == [200, 409]
    stored = b"".join(file.read_bytes() for file in cloud.database.folder.glob("record.sqlite*"))
    assert PASSWORD.encode() not in stored
    assert tokens["operator"][7:].encode() not in stored
    with cloud.database.transaction():
        cloud.database.accounts.remove("viewer", 0, "test")
    assert ask(f"{url}/api/structures", Authorization=tokens["viewer"])[0] == 401


def test_guessing_is_throttled(guarded):
    url = f"{guarded[0]}/api/session"
    tries = [ask(url, {"name": "operator", "password": password})[0] for password in (*"abcde", PASSWORD)]
    assert tries == [401] * 5 + [429]
    assert ask(url, {"name": "viewer", "password": PASSWORD})[0] == 204


def test_the_throttle_lifts_and_spares_other_addresses():
    throttle = LoginThrottle()
    for _ in range(5):
        throttle.attempt("operator", "here", 0)
    with pytest.raises(HTTPException):
        throttle.attempt("Operator", "here", 9)
    throttle.attempt("operator", "there", 9)
    throttle.attempt("operator", "here", 11)
    with pytest.raises(HTTPException):
        throttle.attempt("operator", "here", 30)


def test_beyond_loopback_it_needs_users_and_tls(tmp_path):
    cloud, port = Cloud(tmp_path), free_port()
    with cloud.console() as url:
        assert [ask(f"{url}/api/structures", **extra)[0] for extra in ({}, {"X_Forwarded_For": "127.0.0.2"})] == [
            200,
            401,
        ]
    for settings in ({"console_host": "0.0.0.0"}, {"console_url": "https://console.example"}):
        with pytest.raises(InputError, match="no users"), cloud.console(**settings):
            pass
    cloud.add_users(viewer=Role.VIEWER)
    with (
        pytest.raises(InputError, match="clear text"),
        cloud.console(console_host="0.0.0.0", console_url="https://c.example"),
    ):
        pass
    key, certificate = tmp_path / "key", tmp_path / "crt"
    certificates.issue(certificates.authority(tmp_path / "ca.key", tmp_path / "ca.crt"), "127.0.0.1", key, certificate)
    with cloud.console(
        console_port=port, console_url="https://c.example", console_cert_file=certificate, console_key_file=key
    ):
        trusting = ssl.create_default_context(cafile=tmp_path / "ca.crt")
        login = {"name": "viewer", "password": PASSWORD}
        assert (
            ask(
                f"https://127.0.0.1:{port}/api/session",
                login,
                context=trusting,
                Host="c.example",
                Origin="https://c.example",
            )[0]
            == 204
        )
