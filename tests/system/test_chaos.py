import pytest

from chaos import KINDS, run_chaos
from field_chaos import NEW_KINDS, failures, run_field
from spanward_cloud.archive import gaps

# A cloud that acknowledges each parcel as it reads it, ahead of the commit.
HASTY = """
from spanward.wire import client, messages, topics
from spanward_cli import main
take = client.Link.take
def take_and_acknowledge(link, most):
    received = take(link, most)
    for topic, payload in received:
        if payload and not topic.endswith("status"):
            parcel = messages.decode_parcel(payload)
            ack = messages.Ack(1, parcel.outbox_id, [parcel.number])
            link.publish(topics.ack(topic.split("/")[3]), messages.encode(ack))
    return received
client.Link.take = take_and_acknowledge
main.main()
"""

pytestmark = pytest.mark.programs


def test_one_fault_of_each_kind_loses_nothing(tmp_path, model):
    outcome = run_chaos(tmp_path, model, len(KINDS), ("struck", "viaduct"), hours=0.51)
    assert (outcome["faults"], outcome["samples"]) == (len(KINDS), 1_836_000)
    assert (outcome["lost"], outcome["duplicated"], outcome["alarms_match"]) == (0, 0, True)
    assert outcome["alarms"] == ["struck impact", "viaduct structural"]


def test_the_check_fails_if_the_cloud_acknowledges_before_it_commits(tmp_path, model):
    outcome = run_chaos(
        tmp_path, model, 1, ("viaduct",), 0.05, kinds=["cloud's disk fills"], cloud_launcher=("-c", HASTY)
    )
    assert outcome["lost"] > 0


# A cloud that takes no notice of shocks, and for which judged data never grows old.
CARELESS = """
from spanward.monitor import Monitor
from spanward.monitor.impact import ImpactWatch
ImpactWatch.feel = lambda *_: None
status = Monitor.status
Monitor.status = lambda self, silent, dismissed, now_ns, _, outage: status(self, silent, dismissed, now_ns, 1e9, outage)
"""


def test_odd_nodes_and_one_mishap_of_each_kind_pass_the_three_checks(tmp_path, model):
    names = "turns", "staggered", "triggered"
    outcome = run_field(tmp_path, model, len(NEW_KINDS), 2, 150, names, kinds=NEW_KINDS)
    assert (failures(outcome), outcome["blows"], outcome["tracebacks"]) == ([], 5, 0)


def test_each_of_the_three_checks_can_fail(tmp_path, model, monkeypatch):
    monkeypatch.setattr(gaps, "_HOLES", f"{gaps._HOLES} AND 0")  # Only the gaps that a gateway has reported count.
    names, kinds = ("steady", "triggered"), ["the cloud is restored"]
    outcome = run_field(tmp_path, model, 2, 2, 200, names, kinds=kinds, cloud_patch=CARELESS)
    assert failures(outcome) == ["lost_in_silence", "blows_missed", "green_but_stale"]
