"""Structures and nodes through their lives, by the config and by the commands."""

import json

import pytest
from typer.testing import CliRunner

import stories
from clouds import AGES_S, Cloud, ask
from parcels import report
from spanward.errors import InputError
from spanward.settings import Structure
from spanward.wire.messages import ShockEvent
from spanward_cli.main import app
from spanward_sim.scenario import Fault


@pytest.fixture
def command(tmp_path):
    (config := tmp_path / "site.toml").write_text("")

    def run(*words):
        return CliRunner().invoke(app, [*words, "--config", str(config)], catch_exceptions=False).stdout

    return run


def opened(tmp_path, *structures, model=None):
    return Cloud(tmp_path / "spanward-data" / "cloud", model, structures)


def stages(command):
    return {row["structure"]: row["stage"] for row in json.loads(command("structure", "list", "--json"))["structures"]}


def test_a_structures_life(tmp_path, command):
    cloud = opened(tmp_path)
    command("structure", "add", "a", "--span", "30", "--span", "20")
    command("node", "add", "a", "n1", "--position", "12")
    cloud.tick()
    assert (stages(command), [node.condition for node in cloud.status().nodes]) == ({"a": "expected"}, ["no data"])
    cloud.send([ShockEvent("n1", "z", stories.START_NS, 1.0, 9.0)], {"n1": stories.START_NS})
    assert (stages(command), len(cloud.tick(200))) == ({"a": "active"}, 2)
    command("structure", "rename", "a", "<b>North</b>")
    command("structure", "move", "a", "--latitude", "45", "--longitude", "9")
    command("node", "rename", "a", "n1", "Pier 1")
    command("node", "move", "a", "n1", "40")
    with pytest.raises(InputError, match="past the end of the 50 m deck"):
        command("node", "move", "a", "n1", "60")
    cloud.tick()
    with cloud.console() as url:
        (shown,) = ask(f"{url}/api/structures")[1]
        assert (shown["name"], shown["latitude"]) == ("<b>North</b>", 45)
        assert [(node["name"], node["position_m"]) for node in shown["nodes"]] == [("Pier 1", 40)]
        command("structure", "retire", "a", "--note", "Demolished")
        assert cloud.send([ShockEvent("n1", "z", stories.START_NS + 10**13, 2.0, 9.0)], {"n1": 5}) == []
        assert (cloud.tick(100_000), ask(f"{url}/api/structures")[1]) == ([], [])
        assert len(ask(f"{url}/api/structures/a/report?from=2025-01-01&until=2100-01-01")[1]["alarms"]) == 2
        assert b"It is retired" in ask(f"{url}/structures/a")[1]
    assert opened(tmp_path, Structure("a")).snapshot.structures() == []  # The config does not bring it back.
    assert json.loads(command("structure", "history", "a", "--json"))["changes"][-2]["what"] == "retired: Demolished"
    command("structure", "add", "a")
    (case,) = cloud.send([ShockEvent("n1", "z", stories.START_NS + 10**14, 2.0, 9.0)], {"n1": 6})
    assert (case.needs_attention, cloud.status().state) == (True, "alarm")


def test_a_retired_node_is_no_alarm_and_is_not_missed(tmp_path, model, command):
    cloud = opened(tmp_path, Structure("a", fresh_s=AGES_S), model=model)
    assert cloud.stream(stories.later(8, faults=(Fault("n1", "stuck"),)))
    assert [case.alarm.cause for case in cloud.tick()] == ["sensor-n1"]
    command("node", "retire", "a", "n1")
    assert cloud.tick() == []
    cloud = opened(tmp_path, Structure("a", fresh_s=AGES_S), model=model)
    cloud.stream(stories.recorded(128, 136, faults=(Fault("n1", "stuck"),)))
    assert (cloud.tick(), cloud.status().reason) == ([], "it vibrates as it did when it was commissioned")
    nodes = json.loads(command("node", "list", "a", "--json"))["nodes"]
    assert [(node["stage"], node["every_min"]) for node in nodes] == [("retired", 120)] + [("active", 120)] * 4


def test_whichever_changed_a_setting_last_counts(tmp_path, command):
    def seen(**settings):
        structure = opened(tmp_path, Structure("a", **settings)).snapshot.structures()[0].structure
        return structure.name, structure.silence_s, structure.positions_m, structure.nodes

    seen(name="One", positions_m={"n1": 1, "n2": 2}, nodes=("n1", "n2"))
    command("structure", "rename", "a", "Two")
    command("node", "move", "a", "n1", "5")
    assert seen(name="One", silence_s=9, positions_m={"n1": 1}, nodes=("n1",)) == ("Two", 9, {"n1": 5}, ("n1",))
    assert seen(name="Three", positions_m={"n1": 7}) == ("Three", 120, {"n1": 7}, ())


def test_a_mistyped_id_goes_with_its_line_of_the_config(tmp_path, command):
    opened(tmp_path, Structure("viadcut"))
    opened(tmp_path, Structure("viaduct"))
    assert stages(command) == {"viaduct": "expected"}


def test_junk_publishers_are_listed_bounded_and_forgotten(tmp_path, command):
    cloud = opened(tmp_path)
    junk = [report(1, heard_ns={"n1": stories.START_NS}, structure=f"junk{number}") for number in range(1100)]
    assert len(cloud.ingest.take(junk, 0, cloud.now_ns)) == 1100
    for at_s in (0, 30):
        cloud.send(heard_ns={"n1": stories.START_NS + at_s * 10**9}, structure="real")
    assert [case.alarm.structure for case in cloud.tick(200)] == ["real"]
    with cloud.console() as url:
        assert [shown["structure"] for shown in ask(f"{url}/api/structures")[1]] == ["real"]
        assert (len(ask(f"{url}/api/unlisted")[1]), b"junk1099" in ask(f"{url}/gateways")[1]) == (100, True)
    cloud.tick(86_400)
    assert (stages(command), cloud.database.structures()) == ({"real": "active"}, ["real"])
