import pytest

import stories
from clouds import AGES_S, HOSTILE, Cloud, ask
from spanward.settings import Structure
from spanward.wire.messages import Gap
from spanward_cloud.archive import parquet_files
from spanward_sim.scenario import Damage, Shock


@pytest.fixture(scope="package")
def eventful(tmp_path_factory, model):
    """A console that has seen an impact and then damage, with the raw data of two nodes."""
    folder = tmp_path_factory.mktemp("site")
    structure = Structure(
        "a", HOSTILE, spans_m=(27, 34, 25), positions_m={f"n{n}": 15.0 * n for n in range(1, 6)}, fresh_s=AGES_S
    )
    cloud = Cloud(folder / "spanward-data" / "cloud", model, (structure, Structure("never")))
    story = {"damage": (Damage(44, 0.25, after_h=127),), "shocks": (Shock("impact", 122.1, 1.5, 44),)}
    traces = list(stories.later(16, **story))
    cloud.stream(traces, raw=["n3", "n4"])
    parquet_files.roll(cloud.database)
    cloud.send(
        [
            Gap("n1", traces[0].start_ns, traces[0].end_ns, 60, "outbox full"),
            Gap("n4", traces[0].start_ns, traces[0].end_ns, 60, "not received"),
        ]
    )
    (folder / "site.toml").write_text("")
    with cloud.console() as url:
        alarms = {alarm["kind"]: alarm["id"] for alarm in ask(f"{url}/api/alarms")[1]}
        assert ask(f"{url}/api/alarms/{alarms['structural']}/comment", {"note": HOSTILE})[0] == 200
        yield url, alarms, cloud, folder / "site.toml"
