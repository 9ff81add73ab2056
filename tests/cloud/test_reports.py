"""Every figure of a report is of all the data, and a chart shows what its alarm names."""

import re
import time
from datetime import datetime

import numpy as np
import pyarrow.parquet as pq
import pytest
from msgspec.structs import replace

import stories
from clouds import Cloud, ask
from services import spanward, spanward_json
from spanward.edge.pipeline import Pipeline
from spanward.model.model_file import save_model
from spanward.recordings.writer import write_table
from spanward.replaying import events_of
from spanward.reports import plots
from spanward.settings import Structure
from spanward.times import DAY_NS, HOUR_NS, SECOND_NS, from_datetime
from spanward.wire.messages import Gap, IntervalResult, ShockEvent
from spanward_cloud.archive.export import export
from spanward_cloud.console import charts
from spanward_cloud.console.report import report_of
from spanward_cloud.housekeeping import ResultsUpkeep
from spanward_cloud.settings import Archive
from spanward_sim.scenario import Damage

FROM_NS = stories.START_NS + stories.COMMISSIONED_H * HOUR_NS


@pytest.fixture(scope="module")
def day(model):
    return list(events_of(stories.later(24), Pipeline(model)))


def moved(event, by_ns, chance):
    """The event on another day. Its modes scatter a little."""
    event = replace(event, start_ns=event.start_ns + by_ns, end_ns=event.end_ns + by_ns)
    if not isinstance(event, IntervalResult):
        return event
    modes = [replace(mode, frequency_hz=mode.frequency_hz * chance.normal(1, 0.0005)) for mode in event.modes]
    return replace(event, modes=type(event.modes)(modes))


@pytest.fixture(scope="module")
def year(tmp_path_factory, model, day):
    """Twelve records on every fourth day, most of them filed away."""
    cloud, chance = Cloud(tmp_path_factory.mktemp("year"), model), np.random.default_rng(0)
    for number in range(0, 366, 4):
        at_ns = FROM_NS + number * DAY_NS + 23 * HOUR_NS
        mishaps = [ShockEvent("n2", "z", at_ns, 1.0, 9.0), Gap("n1", at_ns, at_ns + HOUR_NS // 2, 9, "outbox full")]
        cloud.send([moved(event, number * DAY_NS, chance) for event in day] + mishaps * (number % 120 == 40))
    upkeep = ResultsUpkeep(Archive())
    while upkeep.step(cloud.database, None):
        pass
    return cloud


def assert_range(found, rows, column):
    """A plain computation over the exported rows."""
    values = {row["end"]: round(row[column], 8) for row in rows if row[column] is not None}
    assert (found.records, found.mean) == (len(values), pytest.approx(np.mean([*values.values()]), abs=1e-9))
    assert found.lowest == values[found.lowest_at] == min(values.values())
    assert found.highest == values[found.highest_at] == max(values.values())


@pytest.mark.parametrize("days", [(0.0035, 366.5), (39.6, 200.2535)])
def test_every_figure_of_a_year_equals_a_plain_computation_from_the_export(year, tmp_path, days):
    since_ns, until_ns = period = tuple(FROM_NS + round(each * 86_400) * SECOND_NS for each in days)
    report = report_of(year.database, year.current(), *period)
    export(year.database, "a", period, tmp_path, "parquet", False, print)
    table = {path.stem: pq.read_table(path).to_pylist() for path in tmp_path.glob("*.parquet")}
    records = table["records"]
    assert report.records == len(records) > 450

    export(year.database, "a", (since_ns - HOUR_NS, until_ns + HOUR_NS), tmp_path / "more", "parquet", False, print)
    touching, verdicts = (
        pq.read_table(tmp_path / f"more/{name}.parquet").to_pylist() for name in ("records", "verdicts")
    )
    scores = [row["score"] or 0 for row in verdicts if records[0]["start"] < row["end"] <= records[-1]["end"]]
    assert (report.windows, report.windows_that_look_damaged) == (len(scores), sum(score > 0.5 for score in scores))
    inside = [
        max(min(from_datetime(r["end"]), until_ns) - max(from_datetime(r["start"]), since_ns), 0) for r in touching
    ]
    judged = sum(ns for ns, row in zip(inside, touching, strict=True) if row["judged"])
    shares = sum(inside) / (until_ns - since_ns), judged / (until_ns - since_ns)
    assert (report.surveyed_share, report.judged_share) == pytest.approx(shares)
    assert (report.availability, report.judged_availability) == pytest.approx([12 * share for share in shares])

    assert {mode.mode for mode in report.modes} == {row["mode"] for row in table["watched_modes"]}
    assert len(report.modes) > 12
    for mode in report.modes:
        rows = [row for row in table["watched_modes"] if row["mode"] == mode.mode]
        assert_range(mode.frequency_hz, rows, "frequency_hz")
        if mode.damping_ratio:
            assert_range(mode.damping_ratio, rows, "damping_ratio")
        latest = [row for row in rows if row["end"] >= records[-12]["end"]][-3:]
        changes = [row["frequency_hz"] / row["expected_hz"] - 1 for row in latest]
        now = (pytest.approx(np.median(changes)), latest[-1]["band"], latest[-1]["end"]) if latest else (None,) * 3
        assert (mode.latest_change, mode.band, mode.latest_at) == now
    tilts = [row for row in table["observations"] if row["indicator"] == "tilt" and row["value"] is not None]
    assert set(report.tilts_deg) == {row["series"] for row in tilts} != set()
    for channel, tilt in report.tilts_deg.items():
        assert_range(tilt, [row for row in tilts if row["series"] == channel], "value")

    assert report.event_count == len(table["shocks"]) + len(table["gaps"]) >= 4
    (n1,) = (node for node in report.nodes if node.gaps)
    assert (n1.gaps, n1.lost_s) == (len(table["gaps"]), sum(row["seconds"] for row in table["gaps"]))
    assert {story.alarm.id for story in report.alarms} == {row["id"] for row in table["alarms"]} != set()
    assert report.alarm_count == len(table["alarms"])


def test_a_thinned_chart_says_so_and_keeps_the_extremes(year):
    period = FROM_NS, FROM_NS + 366 * DAY_NS
    figures = charts.history(charts.History.of(year.database, "a", period, []))
    summaries = [summary for summary, _ in year.database.intervals.every_summary("a", *period)]
    assert "Of 1,104 records it draws" in figures["traffic"]["note"]
    loudest_mg = [1000 * summary.loudest_g for summary in summaries]
    drawn = figures["traffic"]["data"][0]["y"]
    assert (len(drawn) < 1104, min(drawn), max(drawn)) == pytest.approx((1, min(loudest_mg), max(loudest_mg)), 1e-3)
    for trace in figures["indicator-modes"]["data"]:
        points = (mode for summary in summaries for mode in summary.modes if mode.known)
        changes = [
            100 * (p.found_hz / p.expected_hz - 1) for p in points if charts.mode_title(p.known) == trace["name"]
        ]
        assert (min(trace["y"]), max(trace["y"])) == pytest.approx((min(changes), max(changes)), abs=0.01)


def test_availability_is_against_the_plan_and_leaves_out_the_future(tmp_path, model, day):
    cloud, today_ns = Cloud(tmp_path, model, [Structure("a", every_min=120)]), time.time_ns() - DAY_NS
    cloud.send([moved(event, today_ns - FROM_NS, np.random.default_rng(0)) for event in day])
    cases = cloud.database.cases
    with cloud.database.transaction():
        cases.plan("a", cloud.now_ns + HOUR_NS, cloud.now_ns + 2 * HOUR_NS, cloud.now_ns, "operator", "Called off")
        cases.end(cases.windows("a", 0, 2**62)[0], cloud.now_ns, "operator")
    report = report_of(cloud.database, cloud.current(), today_ns, today_ns + 30 * DAY_NS)
    assert (report.availability, report.maintenance) == (pytest.approx(1, abs=0.001), [])
    assert cases.windows("a", 0, 2**62) == []
    halves = [
        report_of(cloud.database, cloud.current(), at, at + HOUR_NS // 12)
        for at in (today_ns, today_ns + HOUR_NS // 12)
    ]
    assert [half.surveyed_share for half in halves] == pytest.approx([1, 1], abs=0.01)


def test_the_default_period_holds_the_outage_in_the_words_that_it_had(tmp_path, model, day):
    cloud = Cloud(tmp_path, model, [Structure("a", "North"), Structure("b", "South")])
    cloud.gateway()
    for name in "ab":
        cloud.send(day, {"n1": day[-1].end_ns}, structure=name)
    cloud.gateway(online=False)
    cloud.tick(21)
    with cloud.console() as url:
        report = ask(f"{url}/api/structures/a/report?until=2100-01-01&from=2025-01-01")[1]
        default = ask(f"{url}/api/structures/a/report")[1]
    assert (default["records"], default["state"]) == (12, "cannot tell")
    assert from_datetime(datetime.fromisoformat(default["until"])) > time.time_ns() - 60 * SECOND_NS
    assert default["conclusion"].startswith("The monitoring cannot tell")
    (story,) = (each for each in report["alarms"] if each["alarm"]["kind"] == "link")
    assert re.match("No data from North .* offline", story["statements"][0]["message"])


def test_a_dead_node_is_a_gap(tmp_path, model):
    cloud = Cloud(tmp_path, model)
    dies_ns = FROM_NS + 3 * HOUR_NS
    cloud.stream((t for t in stories.later(24) if t.node != "n2" or t.start_ns < dies_ns), raw=["n2"])
    report = report_of(cloud.database, cloud.current(), FROM_NS, FROM_NS + DAY_NS)
    assert [(node.gaps, round(node.lost_s / 3600)) for node in report.nodes if node.node == "n2"] == [(1, 20)]


def test_a_recording_that_ends_in_alarm_is_not_reported_as_cleared(tmp_path, model):
    save_model(model, tmp_path / "model")
    (tmp_path / "site.toml").write_text("")
    traces = list(stories.later(10, damage=(Damage(44, 0.4),)))
    for node in {trace.node for trace in traces}:
        write_table(tmp_path / "past" / f"{node}.parquet", [[t for t in traces if t.node == node]], exact=True)
    site, page = ("--config", tmp_path / "site.toml"), tmp_path / "replay.html"
    spanward("replay", tmp_path / "past", "--model", tmp_path / "model", "--into", "old", "--report", page, *site)
    report = spanward_json("report", "old", "--out", tmp_path / "report.html", *site)
    alarm = report["alarms"][0]["alarm"]
    assert (alarm["kind"], alarm["cleared_at"], bool(alarm["recording_ended_at"])) == ("structural", None, True)
    assert re.match("The recording ends at .* with an alarm still active", report["conclusion"])
    assert report["action"].startswith("Have an engineer inspect it")


def test_the_charts_show_each_mode_that_the_alarm_names_and_its_evidence_has_a_time(eventful):
    url, alarms, *_ = eventful
    story = ask(f"{url}/api/alarms/{alarms['structural']}")[1]
    named = set(re.findall(r"\d+\.\d\d Hz", story["alarm"]["message"]))
    for path in (f"alarms/{alarms['structural']}", "structures/a"):
        shown = [
            trace["name"] for trace in ask(f"{url}/charts/{path}")[1]["indicator-modes"]["data"] if trace["visible"]
        ]
        assert named and all(any(hz in name for name in shown) for hz in named)
    assert story["statements"][-1]["at"] == story["alarm"]["stated_at"]
    assert story["statements"][-1]["evidence"] == story["alarm"]["evidence"] >= 1


def test_of_many_series_a_chart_shows_those_that_are_named_and_those_that_went_furthest():
    points = {f"s{number}": [(at, 0.1 * (number == 30)) for at in range(1, 9)] for number in range(40)}
    chart = plots.series_chart(points, str, "", 1, "It is s17, and s25.")
    assert {"s17", "s25", "s30"} < {trace["name"] for trace in chart["data"] if trace["visible"]}
    assert "4 of 40" in chart["note"]


def test_the_report_is_in_the_time_of_the_site_and_keeps_a_remark(tmp_path, model, day):
    cloud = Cloud(tmp_path, model, [Structure("a", timezone="Europe/Rome")])
    cloud.send([*day, ShockEvent("n2", "z", FROM_NS + 23 * HOUR_NS, 1.0, 9.0)])
    period = {"since": "2025-06-06T22:00Z", "until": "2025-06-08T22:00Z"}
    with cloud.console() as url:
        assert ask(f"{url}/api/structures/a/remarks", period | {"name": "The engineer", "text": "Seen."})[0] == 204
        page = ask(f"{url}/structures/a/report?from=2025-06-07&until=2025-06-09")[1].decode()
    assert "2025-06-07 00:00 CEST to 2025-06-09 00:00 CEST" in page
    assert "earthquake at 2025-06-08 01:00:00 CEST" in page
    assert "The engineer" in page
