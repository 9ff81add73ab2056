"""The console as operators use it, in Chromium."""

import io
import re
import subprocess
import zipfile
from itertools import combinations

import pytest
from msgspec.structs import replace
from playwright.sync_api import expect

import stories
from clouds import AGES_S, PASSWORD, Cloud, ask
from services import eventually, program, serious_faults
from spanward.monitor.alarms import State
from spanward.settings import Structure
from spanward.times import DAY_NS, HOUR_NS
from spanward.wire.messages import Served
from spanward_cloud.database.accounts import Role
from spanward_cloud.lifecycle import Action, Outcome
from spanward_cloud.models.cache import ModelCache
from spanward_cloud.models.choices import adopt


@pytest.fixture
def page(browser):
    with browser.new_context() as context:
        page = context.new_page()
        page.set_default_timeout(20_000)
        page.questions = []
        page.on("dialog", lambda dialog: (page.questions.append(dialog.message), dialog.accept()))
        yield page


@pytest.fixture
def site(tmp_path, model):
    cloud = Cloud(tmp_path, model, [Structure("a", "North", fresh_s=AGES_S)])
    with cloud.console() as url:
        yield cloud, url


def press(page, target):
    """Reach a control with the Tab key alone, and press Enter."""
    tab_to(page, target)
    page.keyboard.press("Enter")


def tab_to(page, target):
    target.wait_for()
    for _ in range(200):
        if target.evaluate("each => each === document.activeElement"):
            return
        page.keyboard.press("Tab")
    raise AssertionError(f"the keyboard does not reach {target}")


def type_in(page, label, text):
    tab_to(page, page.get_by_label(label).first)
    page.keyboard.type(text)


def settle(page):
    expect(page.locator("form[aria-busy=true]")).to_have_count(0)


def submit(page, name):
    with page.expect_navigation():
        press(page, page.get_by_role("button", name=name, exact=True))


def test_a_long_viaduct_is_set_up_by_keyboard_and_every_node_can_be_picked(site, page):
    cloud, url = site
    page.goto(f"{url}/manage")
    type_in(page, "Id, as its nodes", "long")
    type_in(page, "Name", "Long viaduct")
    submit(page, "Add the structure")
    press(page, page.get_by_role("link", name="Long viaduct"))
    type_in(page, "Spans in metres", "30 x 32")
    submit(page, "Save")
    press(page, page.get_by_text("Place many at once"))
    places = [
        (32 * span + at_m, edge) for span in range(30) for at_m, edge in ((8, "Left"), (16, "left"), (16, "right"))
    ]
    tab_to(page, page.get_by_label("A line for each"))
    page.keyboard.insert_text("\n".join(f"n{n}\t{at_m}\t{edge}" for n, (at_m, edge) in enumerate(places, 1)))
    submit(page, "Place all")
    submit(page, "Retire n1")
    assert page.questions == ["Stop watching node n1? Its shocks will raise no alarm."]
    expect(page.get_by_role("region", name="Audit trail")).to_contain_text("by local")
    cloud.tick()
    cloud.send(heard_ns={f"n{n}": cloud.now_ns for n in range(2, 90)}, structure="long", learning=True)
    for width in (1280, 360):
        page.set_viewport_size({"width": width, "height": 800})
        page.goto(f"{url}/structures/long")
        boxes = page.locator(".node").evaluate_all("all => all.map(each => each.getBoundingClientRect().toJSON())")
        assert (len(boxes), page.evaluate("document.documentElement.scrollWidth") <= width) == (89, True)
        for a, b in combinations(boxes, 2):
            assert (
                a["right"] <= b["left"] + 1
                or b["right"] <= a["left"] + 1
                or abs(a["top"] - b["top"]) >= a["height"] - 1
            )
        assert serious_faults(page) == []
        expect(page.locator("#node-n89")).to_contain_text("working")
        expect(page.locator("#node-n90")).to_contain_text("no data")
        page.click("#node-n90")
        expect(page.locator("#node-n90")).to_have_attribute("aria-current", "true")
        expect(page.locator("#signal")).to_be_in_viewport()


def test_a_finding_is_corrected_by_keyboard_and_both_are_kept(site, page):
    cloud, url = site
    alarm = cloud.raise_alarm()
    page.goto(f"{url}/alarms/{alarm.id}")
    for finding, button in (("False", "#close"), ("Damage", "#correct")):
        type_in(page, "Note", f"It is {finding}.")
        type_in(page, "Finding", finding)
        settle(page)
        press(page, page.locator(button))
        expect(page.locator("h1")).to_contain_text(f"Closed: {finding.lower()}")
    expect(page.locator("#steps")).to_contain_text(re.compile("Closed: false alarm.*corrected: damage", re.DOTALL))
    assert cloud.case(alarm).outcome is Outcome.DAMAGE


def test_a_double_click_acts_once_and_a_lost_answer_is_safe_to_retry(site, page):
    cloud, url = site
    alarm = cloud.raise_alarm()
    page.goto(f"{url}/alarms/{alarm.id}")
    page.get_by_label("Note").fill("Once")
    page.dblclick("#comment", delay=80)
    expect(page.locator("#steps")).to_contain_text("Once")
    settle(page)
    held = []
    page.route("**/comment", lambda route: held.append(route), times=1)
    page.get_by_label("Note").fill("Lost")
    page.click("#comment")
    expect(page.get_by_text("Working…")).to_be_visible()
    held[0].fetch()
    held[0].abort()
    expect(page.get_by_text("It is safe to press again")).to_be_visible()
    page.click("#comment")
    expect(page.get_by_label("Note")).to_have_value("")
    assert [step.note for step in cloud.database.cases.history(alarm.id)][1:] == ["Once", "Lost"]


def test_what_was_typed_outlasts_another_operator_and_an_ended_login(site, page):
    cloud, url = site
    alarm, _ = cloud.raise_alarm(), cloud.add_users(duty=Role.OPERATOR)
    page.goto(f"{url}/alarms/{alarm.id}")
    assert serious_faults(page) == []
    type_in(page, "Name", "duty")
    type_in(page, "Password", f"{PASSWORD}\n")
    page.get_by_label("Note").fill("Half a thought")
    page.get_by_label("Finding").select_option("sensor")
    page.get_by_label("Shelve until").press_sequentially("12")
    cloud.act(alarm, Action.SHELVE, until_ns=cloud.now_ns + DAY_NS)
    expect(page.locator("#unshelve")).to_be_visible()
    session = page.context.cookies()
    page.context.clear_cookies()
    expect(page.locator("#expired")).to_be_visible()
    page.context.add_cookies(session)
    expect(page.get_by_label("Note")).to_have_value("Half a thought")
    page.click("#acknowledge")
    eventually(lambda: cloud.case(alarm).seen, 10)
    expect(page.get_by_label("Finding")).to_have_value("sensor")
    assert b"shelved_until" in (history := ask(f"{url}/api/alarms/{alarm.id}/history.csv", Cookie=cookie(page))[1])
    assert re.search(rb'"shelve".*"\d{4}-[^"]*"\r', history)


def cookie(page):
    return "; ".join(f"{each['name']}={each['value']}" for each in page.context.cookies())


def test_what_matters_most_comes_first(tmp_path, model, page):
    cloud = Cloud(tmp_path, model, [Structure(name, fresh_s=AGES_S) for name in ("green", "less", "more", "watch")])
    for name, loss in (("green", 0), ("less", 0.2), ("more", 0.3), ("watch", 0)):
        damage = (stories.Damage(44, loss),) if loss else ()
        cloud.stream(stories.later(12, damage=damage), name)
    cloud.follow(replace(cloud.raise_alarm("tilt", "watch"), cleared_ns=cloud.now_ns + 1))
    for node in "123":
        cloud.raise_alarm("sensor", "more", f"sensor-n{node}")
    with cloud.console() as url:
        page.goto(url)
        assert page.locator(".fleet th a").all_inner_texts() == ["more", "less", "watch", "green"]
        assert page.locator(".chips a").first.inner_text().startswith("Structural")
        page.goto(f"{url}/structures/more")
        assert page.locator(".alarm h3 a").first.inner_text() == "Structural alarm"


def test_old_data_and_a_lagging_or_absent_gateway_say_so(site, page):
    cloud, url = site
    cloud.gateway()
    cloud.stream([stories.trace([0.0] * 6000, start_ns=cloud.now_ns - 5 * HOUR_NS)], raw=["n1"])
    page.goto(f"{url}/structures/a")
    expect(page.locator("#trace-chart-note")).to_contain_text(re.compile("last that the cloud has.* ago.*stuck"))
    page.goto(f"{url}/gateways")
    expect(page.locator("main")).to_contain_text(re.compile(r"(5(\.0)? h|299 min) behind"))
    cloud.gateway(online=False)
    expect(page.locator("main")).to_contain_text(re.compile(r"Offline\s+since \d{4}"))


def test_the_model_pages_say_what_the_gateway_runs_and_a_baseline_can_be_cancelled(site, page, model):
    cloud, url = site
    registry, models = cloud.database.registry, ModelCache(cloud.database.folder / "models", {})
    adopt(cloud.database, models, "a", model, "test", "")
    page.goto(f"{url}/models/a")
    expect(page.locator("#rollback")).to_have_count(0)
    with cloud.database.transaction():
        for _ in range(2):
            registry.promote("a", registry.add("a", replace(registry.active("a"), number=0)).number, 1, "test")
    cloud.send(heard_ns={"n1": cloud.now_ns})
    for served, said in ((model.id, "The gateway runs it."), ("0123456789ab", "still runs model 0123456789ab")):
        cloud.gateway(structures={"a": Served(served)})
        expect(page.locator("#standing")).to_contain_text(said)
    cloud.gateway(online=False)
    expect(page.locator("#standing")).to_contain_text("No gateway that is online says what it runs")
    page.get_by_label("Note, for").fill("It drifts")
    page.dblclick("#rollback")
    expect(page.locator("#standing")).to_contain_text("Version 2 is active and pinned")
    expect(page.locator("#steps")).to_contain_text("It drifts")
    page.get_by_text("Start a new baseline").click()
    page.get_by_label("What has changed").fill("A slip")
    page.click("#start")
    assert page.questions[-1].endswith("will no longer be pinned.")
    settle(page)
    page.click("#cancel-baseline")
    expect(page.locator("#steps")).to_contain_text("Cancelled the new baseline")
    assert (registry.choice("a").version, registry.choice("a").pinned, registry.is_commissioned("a")) == (2, True, True)
    assert ask(f"{url}/api/models/a/baseline", {"note": "Repaired"})[0] == 200
    with cloud.database.transaction():
        version = replace(registry.active("a"), number=0, baseline=registry.baseline("a").id, source="commissioned")
        registry.promote("a", registry.add("a", version).number, 1, "test")
    status, answer = ask(f"{url}/api/models/a/rollback", {})
    assert (status, "baseline" in answer["detail"]) == (422, True)
    expect(page.locator("#promote-2")).to_have_attribute("data-confirm", re.compile("earlier baseline"))


def test_a_legend_works_by_keyboard_and_the_report_prints_from_a_narrow_window(eventful, page, tmp_path):
    url, alarms, *_ = eventful
    page.set_viewport_size({"width": 360, "height": 800})
    page.goto(f"{url}/structures/a/report?from=2025-06-07&until=2025-06-06")
    expect(page.get_by_role("alert").filter(visible=True)).to_have_text("The period must end after it starts.")
    page.get_by_label("Until").fill("2025-06-08T00:00")
    submit(page, "Show")
    tab_to(page, page.locator("#indicator-modes-series0"))
    page.keyboard.press("Space")
    assert page.evaluate("document.getElementById('indicator-modes').data[0].visible") is False
    page.pdf(path=tmp_path / "report.pdf")
    printed = subprocess.check_output(
        [program("pdftotext", "poppler-utils"), "-layout", tmp_path / "report.pdf", "-"], text=True
    )
    assert all(words in printed for words in ("Recommended action", "Signature", "Modes against temperature"))
    assert all("Lowest (Hz)" in sheet for sheet in printed.split("\f") if re.search(r"±\d\.\d\d%", sheet))

    page.goto(f"{url}/alarms/{alarms['structural']}")
    expect(page.locator("#download")).to_contain_text(re.compile(r"2025-06-07 \d\d:\d\d UTC to "))
    names = zipfile.ZipFile(io.BytesIO(ask(f"{url}/api/alarms/{alarms['structural']}/evidence.zip")[1])).namelist()
    hours = sorted(int(re.search(r"T(\d\d)", name)[1]) for name in names)
    assert hours[0] < 7 < hours[-1]  # The damage came at 07:00.


def test_a_download_with_no_data_is_a_page_that_says_so(site, page):
    cloud, url = site
    page.goto(f"{url}/api/alarms/{cloud.raise_alarm().id}/evidence.zip")
    expect(page.locator("main")).to_contain_text("no raw data of that time")


def test_a_shelved_alarm_that_clears_still_waits_to_be_seen(site):
    cloud, _ = site
    cloud.stream(stories.later(8))
    assert cloud.status().state is State.NO_CHANGE
    cloud.act(alarm := cloud.raise_alarm(), Action.SHELVE, until_ns=cloud.now_ns + DAY_NS)
    cloud.follow(replace(alarm, cleared_ns=cloud.now_ns))
    assert (cloud.status().state, cloud.case(alarm).needs_attention) == (State.WATCH, True)


@pytest.mark.parametrize("second_h", [1, 2])
def test_an_alarm_stays_shelved_through_windows_that_overlap_or_touch(site, second_h):
    cloud, _ = site
    with cloud.database.transaction():
        now_ns = cloud.now_ns
        for from_h, until_h in ((0, 2), (second_h, 4)):
            cloud.database.cases.plan(
                "a", now_ns + from_h * HOUR_NS, now_ns + until_h * HOUR_NS, now_ns, "operator", "Works"
            )
    alarm = cloud.raise_alarm()
    for later_h, calls in ((2.1, 1), (2, 2)):
        cloud.tick(3600 * later_h)
        assert (cloud.case(alarm).calls, cloud.case(alarm).needs_attention) == (calls, calls == 2)
