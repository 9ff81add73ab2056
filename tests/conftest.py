import os

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import hypothesis
import pytest

import services
import stories
from grafana_stand_in import GrafanaStandIn
from spanward.learning.commissioning import commission

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
hypothesis.settings.load_profile("seeded")

FIXTURES_WITH_PROGRAMS = {"mosquitto", "influxdb", "browser", "s3", "filled"}


def pytest_collection_modifyitems(items):
    for item in items:
        if FIXTURES_WITH_PROGRAMS & set(item.fixturenames):
            item.add_marker("programs")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome, report.longrepr = "failed", f"a test may not be skipped in CI: {report.longrepr}"
    return report


@pytest.fixture(scope="session")
def data():
    from measured import DATA

    if not DATA.is_dir():
        pytest.skip("needs the measured recordings: set SPANWARD_DATA to their folder")
    return DATA


@pytest.fixture(scope="session")
def model():
    """Of the simulated viaduct, from five healthy days."""
    return commission(stories.recorded(0, stories.COMMISSIONED_H))


@pytest.fixture
def mosquitto(tmp_path):
    with services.Mosquitto(tmp_path) as server:
        yield server


@pytest.fixture
def influxdb(tmp_path):
    with services.InfluxDB(tmp_path) as server:
        yield server


@pytest.fixture
def grafana():
    with GrafanaStandIn() as server:
        yield server


@pytest.fixture(scope="session")
def browser():
    from playwright.sync_api import sync_playwright

    program = services.program("chromium", "chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--disable-background-networking"])


@pytest.fixture
def webhook():
    with services.Webhook() as server:
        yield server
