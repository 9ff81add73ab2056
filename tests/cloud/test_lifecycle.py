"""What people and time do to alarms, and who is told."""

import time

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

import stories
from clouds import Cloud
from spanward.errors import InputError
from spanward.monitor.alarms import Alarm, Finding
from spanward.settings import Structure
from spanward.times import HOUR_NS
from spanward.wire.messages import ShockEvent
from spanward_cloud.background import Outage
from spanward_cloud.feeds.notify import Notifier
from spanward_cloud.lifecycle import Action, Case, Forbidden, Outcome, Stage
from spanward_cloud.settings import Notify
from spanward_sim.scenario import Damage

ALARM = Alarm("a", "structural", stories.START_NS, Finding("structural", ("n1",), "It <b>has</b> changed.", 0))
CLEARED = replace(ALARM, cleared_ns=ALARM.raised_ns + HOUR_NS)


def follow(cloud, alarm):
    with cloud.database.transaction():
        cloud.database.cases.follow(alarm, time.time_ns())
    return cloud.tick()


def act(cloud, action, **details):
    with cloud.database.transaction():
        cloud.database.cases.act(cloud.database.cases.live()[-1], time.time_ns(), "operator", action, "why", **details)
    return cloud.tick()


def state(cloud):
    return cloud.snapshot.structures()[0].status.state


@given(st.lists(st.sampled_from([Action.UPDATE, Action.WORSEN, Action.CLEAR, Action.SHELVE, Action.UNSHELVE])))
def test_whatever_the_data_and_the_clock_do_an_unseen_alarm_still_calls(actions):
    case = Case(ALARM, 1)
    for action in actions:
        case = case.after(action, by_person=False) if case.allows(action) else case
    assert case.needs_attention or case.stage is Stage.SHELVED


def test_an_alarm_that_clears_unseen_stays_until_it_is_closed(tmp_path):
    cloud = Cloud(tmp_path)
    follow(cloud, ALARM)
    (case,) = follow(cloud, CLEARED)
    assert (case.needs_attention, state(cloud)) == (True, "watch")
    (case,) = act(cloud, Action.ACKNOWLEDGE)
    assert (case.stage, state(cloud)) == ("cleared", "cannot tell")
    with pytest.raises(Forbidden, match="cannot shelve"):
        act(cloud, Action.SHELVE, until_ns=time.time_ns() + HOUR_NS)
    with pytest.raises(InputError, match="needs a finding"):
        act(cloud, Action.CLOSE)
    assert act(cloud, Action.CLOSE, outcome=Outcome.FALSE_ALARM) == []
    trail = [(change.who, change.action) for change in cloud.database.cases.history(ALARM.id)]
    assert trail == [
        ("(Spanward)", "raise"),
        ("(Spanward)", "clear"),
        ("operator", "acknowledge"),
        ("operator", "close"),
    ]


def test_a_shelved_alarm_comes_back(tmp_path):
    cloud = Cloud(tmp_path)
    follow(cloud, ALARM)
    act(cloud, Action.SHELVE, until_ns=time.time_ns() + HOUR_NS)
    assert [cloud.tick(later_s)[0].needs_attention for later_s in (3500, 200)] == [False, True]


def test_maintenance_shelves_what_arises_in_it_and_nothing_from_before(tmp_path):
    cloud, now_ns = Cloud(tmp_path), time.time_ns()
    with cloud.database.transaction():
        cloud.database.cases.plan("a", now_ns - HOUR_NS, now_ns + HOUR_NS, now_ns, "operator", "Resurfacing")
    follow(cloud, ALARM)
    assert [case.stage for case in follow(cloud, replace(ALARM, raised_ns=now_ns))] == ["raised", "shelved"]
    with cloud.database.transaction():
        cloud.database.cases.end(cloud.database.cases.windows("a", now_ns, now_ns + 1)[0], now_ns, "operator")
    assert [case.stage for case in cloud.tick()] == ["raised", "raised"]


def test_closing_as_a_false_alarm_is_not_green_and_worse_damage_raises_it_anew(tmp_path, model):
    cloud = Cloud(tmp_path, model)
    cloud.stream(stories.later(12, damage=stories.DAMAGE))
    act(cloud, Action.CLOSE, outcome=Outcome.FALSE_ALARM)
    cloud.stream(stories.recorded(132, 150, damage=stories.DAMAGE))
    assert (state(cloud), cloud.tick()[0].stage) == ("watch", "closed")
    cloud.stream(stories.recorded(150, 160, damage=(Damage(44, 0.45),)))
    assert (state(cloud), cloud.tick()[0].needs_attention) == ("alarm", True)


def test_a_second_shock_is_not_hidden_by_the_first(tmp_path):
    cloud = Cloud(tmp_path)
    cloud.send([ShockEvent("n1", "z", stories.START_NS, 1.0, 9.0)])
    act(cloud, Action.CLOSE, outcome=Outcome.PLANNED_WORKS)
    assert cloud.send([ShockEvent("n2", "z", stories.START_NS + 10**9, 1.0, 9.0)])[0].stage == "closed"
    (case,) = cloud.send([ShockEvent("n1", "z", stories.START_NS + HOUR_NS, 0.5, 5.0)])
    assert (case.stage, "2 impacts" in case.alarm.finding.message) == ("raised", True)


def test_a_cloud_without_its_broker_is_one_alarm_too(tmp_path):
    cloud = Cloud(tmp_path)
    for name in "ab":
        cloud.send(heard_ns={"n1": 1}, structure=name, gateway=name)
    (case,) = cloud.tick(200, "The broker cannot be reached")
    assert "hears no gateway" in case.alarm.finding.message
    assert cloud.tick(1) == []


def test_notifications_are_retried_and_repeat_until_someone_answers(tmp_path, webhook):
    def titles_at(minutes):
        settings = Notify(f"json://127.0.0.1:{webhook.server_port}/")
        notifier = Notifier.of(settings, "https://console.example")
        webhook.messages.clear()
        notifier.step(cloud.database, 1 + minutes * 60 * 10**9)
        return [message["title"] for message in webhook.messages]

    cloud = Cloud(tmp_path, structures=[Structure("a", "North\r\nBcc: x")])
    follow(cloud, ALARM)
    webhook.working = False
    with pytest.raises(Outage):
        titles_at(0)
    webhook.working = True
    assert titles_at(1) == ["ALARM: North Bcc: x, structural"]
    assert f"https://console.example/alarms/{ALARM.id}" in webhook.messages[0]["message"]
    assert (titles_at(60), titles_at(61)) == ([], ["Still unacknowledged: North Bcc: x, structural"])
    act(cloud, Action.ACKNOWLEDGE)
    assert titles_at(500) == []
    follow(cloud, CLEARED)
    assert (titles_at(501), titles_at(900)) == (["Cleared: North Bcc: x, structural"], [])


@pytest.mark.parametrize(
    ("given_as", "url", "complaint"),
    [
        ("url", "jsons://127.0.0.1/x?:a=b", None),
        ("url", "jsons://hooks.example/SECRET", "url_file"),
        ("url_env", "json://me:SECRET@hooks.example", "clear text"),
        ("url_env", "nonsense://SECRET", "Apprise"),
    ],
)
def test_an_unsafe_address_is_refused_without_being_repeated(monkeypatch, caplog, given_as, url, complaint):
    monkeypatch.setenv("ADDRESS", url)
    settings = Notify(**{given_as: url if given_as == "url" else "ADDRESS"})
    if complaint is None:
        assert Notifier.of(settings, None).sender.name == "JSON"
        return
    with pytest.raises(InputError, match=complaint) as refusal:
        Notifier.of(settings, None)
    assert "SECRET" not in str(refusal.value) + caplog.text
