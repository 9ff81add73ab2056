"""A new indicator is one file. This one is the manual's, and nothing else in the product knows of it."""

import pyarrow.csv
import pytest
from msgspec.structs import replace

import stories
from clouds import Cloud, ask
from manual import example
from spanward.edge import Pipeline
from spanward.errors import InputError
from spanward.indicators import INDICATORS, LSNN
from spanward.learning.baseline import learn_baseline
from spanward.model import Model, model_file
from spanward.replaying import events_of
from spanward.wire.messages import IntervalResult
from spanward_cloud.archive.export import export
from spanward_cloud.feeds.influx.feed import InfluxFeed
from spanward_cloud.settings import Influx


def sagging(traces):
    """Node n2's vertical axis reads 3 mg more at rest. No other indicator or sensor check minds that."""
    for trace in traces:
        extra = [0, 0, round(0.003 / trace.scale_g)] if trace.node == "n2" else 0
        yield replace(trace, counts=(trace.counts + extra).astype("int32"))


@pytest.fixture(scope="module")
def site(model, tmp_path_factory):
    """A cloud with the toy, after twelve healthy hours and twelve with the change. The network is not trained anew."""
    events = events_of(stories.recorded(48, stories.COMMISSIONED_H), Pipeline())
    intervals = [event for event in events if isinstance(event, IntervalResult)]
    plain = learn_baseline(intervals, 0.1)
    exec(example("indicators.md", "python", "register("), {})
    try:
        baseline = LSNN.relearned(learn_baseline(intervals, 0.1), LSNN.learned(model.baseline))
        assert baseline.limit > plain.limit  # It takes its share of the false-alarm budget.
        with_toy = Model.of(replace(model.description, baseline=baseline), model.network, model.signatures)
        folder = tmp_path_factory.mktemp("cloud")
        Cloud(folder, with_toy).stream(stories.later(12))
        cloud = Cloud(folder, with_toy)  # A restart.
        assert (cloud.tick(), "offset" in cloud.ingest.monitors["a"].status().assessment.indications) == (
            [],
            True,
        )
        cloud.stream(sagging(stories.recorded(132, 144)))
        yield cloud
    finally:
        del INDICATORS["offset"]


def test_it_raises_the_alarm_and_has_its_say_in_it(site):
    (case,) = site.database.cases.live()
    finding = case.alarm.finding
    assert (finding.kind, finding.nodes[0], finding.since_ns) == (
        "structural",
        "n2",
        stories.START_NS + 132 * 3600 * 10**9,
    )
    assert "Modes: no clear change." in finding.message
    assert float(finding.message.partition("Offset: n2_z ")[2].split()[0]) == pytest.approx(3, abs=0.2)


def test_it_is_in_the_api(site):
    with site.console() as url:
        latest = ask(f"{url}/api/structures/a/records")[1][-1]["indicators"]["offset"]
        assert ask(f"{url}/api/structures/a")[1]["indicators"]["offset"] == latest["evidence"] > 1
    assert latest["values"]["n2_z"] == pytest.approx(0.003, abs=2e-4)


def test_it_is_on_the_consoles_pages(site, browser):
    (case,) = site.database.cases.live()
    with site.console() as url:
        page = browser.new_page()
        for path in ("structures/a", "structures/a/report", f"alarms/{case.alarm.id}"):
            page.goto(f"{url}/{path}")
            page.locator("#evidence-chart-legend").get_by_text("Offset").wait_for()
            page.locator("#indicator-offset-chart-legend").get_by_text("n2_z").wait_for()


def test_it_is_in_influxdb(site, influxdb):
    feed = InfluxFeed(Influx(influxdb.url), site.snapshot)
    while feed.step(site.database):
        pass
    evidence = [row["offset"] for row in influxdb.rows('SELECT "offset" FROM survey')]
    rows = influxdb.rows("""SELECT value FROM indicator WHERE indicator = 'offset' AND "series" = 'n2_z'""")
    assert evidence[0] < 0.75 < 1 < evidence[-1]
    assert [row["value"] for row in rows] == pytest.approx([0] * 6 + [0.003] * 6, abs=2e-4)


def test_it_is_in_the_export(site, tmp_path):
    export(site.database, "a", (0, 2**62), tmp_path, "csv", False, print)
    rows = pyarrow.csv.read_csv(tmp_path / "observations.csv").to_pylist()
    rows = [row for row in rows if (row["indicator"], row["series"]) == ("offset", "n2_z")]
    assert [row["value"] for row in rows] == pytest.approx([0] * 6 + [0.003] * 6, abs=2e-4)
    assert rows[-1]["evidence"] > 1


def test_its_model_is_refused_where_the_indicator_is_missing(site, monkeypatch):
    monkeypatch.delitem(INDICATORS, "offset")
    with pytest.raises(InputError, match="the indicator 'offset'"):
        model_file.from_bytes(model_file.to_bytes(site.model))
