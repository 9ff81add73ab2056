"""The daemons as processes, against real mosquitto and real InfluxDB."""

import numpy as np
import scipy.signal

import stories
from services import Site, eventually, spanward, spanward_json
from spanward.model.model_file import load_model, save_model
from spanward.recordings.recording import Recording
from spanward.recordings.writer import write_table
from spanward.replaying import replay, results_of
from spanward.settings import Broker
from spanward.wire import topics
from spanward.wire.client import Link
from spanward.wire.frames import Framer, encode_frame
from spanward_cli.config import load_config
from spanward_sim.player import simulations_of


def test_from_node_to_influxdb_grafana_and_the_console(
    tmp_path, mosquitto, influxdb, grafana, model, browser, monkeypatch
):
    monkeypatch.setenv("GRAFANA_TOKEN", grafana.TOKEN)
    site = Site(
        tmp_path,
        mosquitto,
        f"""
        cloud.influxdb.url = "{influxdb.url}"
        cloud.grafana = {{url = "{grafana.url}", token_env = "GRAFANA_TOKEN"}}
        [sim]
        seed = 1
        start = 2025-06-07T08:00:00Z
        duration_h = 7
        record_min = 10
        every_min = 120
        speed = 2000
        bridges = [{{damage = [{{position_m = 44, stiffness_loss = 0.25}}]}}]
        """,
    )
    traces = list(simulations_of(load_config(site.config).sim, speed=1)["viaduct"])
    (expected,) = replay(traces, model).alarms.values()
    with site.cloud, site.gateway:
        eventually(lambda: site.reported().get("online"))
        page = browser.new_page()
        page.goto(site.console)
        page.get_by_role("row", name="Cannot tell <i>North</i> & south").wait_for()
        save_model(model, site.model)
        eventually(lambda: site.running() == model.id)
        spanward("user", "add", "operator-1", "--operator", "--config", site.config, input="a long password\n")
        page.get_by_label("Name").fill("operator-1")
        page.get_by_label("Password").fill("a long password")
        page.keyboard.press("Enter")
        assert spanward_json("sim", "--config", site.config) == {"frames": 12_000}

        (alarm,) = eventually(lambda: influxdb.rows("SELECT * FROM alarm"))
        assert (alarm["time"], alarm["kind"], alarm["active"]) == (expected.raised_ns, "structural", 1)
        (annotation,) = eventually(lambda: grafana.annotations)
        assert annotation["time"] == expected.raised_ns // 10**6
        assert {"spanward", "structure:viaduct", "kind:structural"} < set(annotation["tags"])
        eventually(lambda: [row["count"] for row in influxdb.rows("SELECT count(z) FROM acceleration")] == [1_200_000])
        assert influxdb.rows("SELECT last(message) FROM alarm")[0]["last"] == expected.finding.message
        n3_traces = [trace for trace in traces if trace.node == "n3"]
        rows = influxdb.rows("SELECT x, y, z FROM acceleration WHERE node = 'n3'")
        assert [row["time"] for row in rows] == np.concatenate([trace.times_ns() for trace in n3_traces]).tolist()
        assert [[row[axis] for axis in "xyz"] for row in rows] == np.vstack(
            [trace.counts for trace in n3_traces]
        ).tolist()
        eventually(lambda: influxdb.rows("SELECT last(state) FROM state")[0]["last"] == "alarm")

        page.get_by_role("link", name="Structural · unacknowledged").click()
        page.locator("#spectra .scatterlayer .trace").first.wait_for()
        page.get_by_label("Note").fill("<b>Crew</b> sent")
        page.keyboard.press("Tab")
        page.keyboard.press("Enter")
        page.get_by_role("status").get_by_text("Acknowledged", exact=True).wait_for()
        assert "another daemon" in spanward("cloud", "--config", site.config, status=2).stderr
        site.cloud.kill()
        page.get_by_text("The cloud does not answer").wait_for()
        site.cloud.start()
        page.get_by_text("The cloud does not answer").wait_for(state="hidden")
        page.reload()
        assert page.get_by_role("status").inner_text() == "Acknowledged"
        assert "Acknowledged by operator-1\n\n<b>Crew</b> sent" in page.inner_text("#steps")
        page.get_by_role("button", name="Close").click()
        page.get_by_text("Closing needs a finding").wait_for()
        page.get_by_label("Finding").select_option("damage")
        page.get_by_label("Note").fill("A crack")
        page.get_by_role("button", name="Close").click()
        eventually(lambda: "Closed as: damage" in grafana.annotations[0]["text"])
        page.get_by_role("button", name="Log out").click()
        page.get_by_label("Password").wait_for()
        assert (site.gateway.stop(), site.cloud.stop(), len(grafana.annotations)) == (0, 0, 1)
    assert grafana.TOKEN not in site.cloud.log
    assert "Traceback" not in site.cloud.log + site.gateway.log
    archived = spanward_json("replay", site.data / "archive" / "viaduct", "--model", site.model)
    assert (archived["samples"], archived["alarms"][0]["message"]) == (1_200_000, expected.finding.message)


def test_malformed_frames_stop_nothing_and_an_absent_cloud_loses_nothing(tmp_path, mosquitto):
    site = Site(tmp_path, mosquitto)
    frames = [encode_frame(frame) for frame in Framer(1).frames(stories.trace(stories.bursts([50])).cut(100))]
    n1_topic, n2_topic = topics.frame("viaduct", "n1"), topics.frame("viaduct", "n2")
    bad = [
        (n1_topic, b""),
        (n1_topic, b"junk"),
        (n1_topic, frames[0][:-1]),
        (n2_topic, frames[0]),
        (topics.model("viaduct"), b"junk"),
    ]
    with site.gateway, Link(Broker(port=mosquitto.port), "test") as link:
        site.gateway.wait_for_links(2)
        link.ready.wait()
        for topic, payload in [
            *((n1_topic, frame) for frame in frames[:70]),
            *bad,
            *((n1_topic, frame) for frame in frames[70:]),
        ]:
            link.publish(topic, payload, qos=1).wait_for_publish()
        eventually(lambda: site.gateway.log.count("Refused a message") == 5)
        assert "learning" in site.gateway.log
        with site.cloud:
            eventually(lambda: site.status()["state"] == "learning" and site.frames_stored() == 400)
            assert site.rows("SELECT start_ns, score FROM results") == [(stories.START_NS + 50 * 10**9, None)]
            eventually(lambda: site.reported()["refused"] == 5 and site.reported()["backlog_bytes"] == 0)
            site.gateway.kill()
            eventually(lambda: not site.reported()["online"])


def test_events_mode_sends_the_seconds_round_an_impact_and_what_is_asked_for(tmp_path, mosquitto, model):
    site = Site(
        tmp_path,
        mosquitto,
        """
        gateway.mode = "events"
        [sim]
        seed = 1
        start = 2025-06-07T08:00:00Z
        duration_h = 0.6
        speed = 2000
        bridges = [{shocks = [{kind = "impact", after_h = 0.3, peak_g = 1.5}]}]
        """,
    )
    save_model(model, site.model)

    def has(minute):
        at_ns = stories.START_NS + (128 * 60 + minute) * 60 * 10**9
        return site.rows(f"SELECT count(*) FROM coverage WHERE start_ns <= {at_ns} AND {at_ns} < end_ns") == [(5,)]

    with site.cloud, site.gateway:
        eventually(site.running)
        spanward("sim", "--config", site.config)
        eventually(lambda: has(5) and has(18) and has(19) and site.reported()["backlog_bytes"] == 0)
        assert not (has(13) or has(28))
        period = "--from", "2025-06-07 10:27+02:00", "--until", "2025-06-07T08:29"
        assert "It has: viaduct" in spanward("fetch", "other", *period, "--config", site.config, status=2).stderr
        assert spanward_json("fetch", "viaduct", *period, "--config", site.config).keys() == {"from", "until"}
        eventually(lambda: has(28))
        assert not has(13)
        spanward("model", "baseline", "viaduct", "--from", "2025-06-07T08:12", "--note", "New", "--config", site.config)
        eventually(lambda: has(13))


def test_the_munich_bridge_replayed_and_live(tmp_path, mosquitto, data):
    (recording,) = (data / "munich").glob("*.zip")
    traces = list(Recording([recording]))
    values_g = np.concatenate([trace.acceleration_g()[:, 0] for trace in traces])
    loud_s = np.flatnonzero(values_g.reshape(-1, 100).std(axis=1) > 2e-4)  # four times its quiet level
    plain = spanward_json("replay", recording)
    starts_s = np.array([(result.start_ns - traces[0].start_ns) / 1e9 for result in results_of(traces, None)])
    assert (plain["samples"], plain["windows"], plain["alarms"]) == (72_000, len(starts_s), [])
    inside = (loud_s >= starts_s[:, np.newaxis]) & (loud_s < starts_s[:, np.newaxis] + 60)
    assert inside.any(axis=0).all()
    assert (inside.sum(axis=1) >= 3).all()

    site = Site(tmp_path, mosquitto)
    write_table(tmp_path / "lower.csv", [[stories.trace(scipy.signal.resample(values_g, 75_000), node="ACC01")]])
    labelled = "--healthy", recording, "--damaged", tmp_path / "lower.csv"
    spanward("train", *labelled, "--out", site.model)
    assert spanward_json("evaluate", site.model, *labelled)["mcc"] > 0.8
    judged = spanward_json("replay", recording, "--model", site.model)
    assert judged["verdicts"] == judged["windows"] == plain["windows"]

    with site.cloud, site.gateway:
        eventually(site.running)
        spanward("sim", "--config", site.config, "--trace", recording, "--speed", 500)
        eventually(lambda: site.frames_stored() == 720)
    replayed = [(r.start_ns, r.end_ns, r.rms_g, r.verdict.score) for r in results_of(traces, load_model(site.model))]
    assert site.rows("SELECT start_ns, end_ns, rms_g, score FROM results") == replayed
