"""The commands as people run them."""

import numpy as np
import pytest

from services import spanward, spanward_json
from spanward.recordings.writer import write_table
from spanward_cli.config import load_config
from stories import bursts, trace

BAD_CONFIGS = {
    "unknown key `prot`, in `mqtt`": "[mqtt]\nprot = 1",
    "unknown key `clod`": "[clod]",
    "Expected `int`, got `str`, in `mqtt.port`": 'mqtt.port = "1883"',
    "line 1": "[mqtt\n",
    "letters, digits": '[[structures]]\nid = "a/b"',
    "listed 2 times": '[[structures]]\nid = "a"\n[[structures]]\nid = "a"',
    "past the end": "[[sim.bridges]]\ndamage = [{position_m = 900, stiffness_loss = 0.1}]",
    "clear text": '[cloud.influxdb]\nurl = "http://influx.example"\ntoken_env = "T"',
    "environment variable NOT_SET": '[cloud.grafana]\nurl = "http://127.0.0.1:1"\ntoken_env = "NOT_SET"',
}


def one_message(*arguments, **options):
    done = spanward(*arguments, status=2, **options)
    (line,) = done.stderr.splitlines()
    assert done.stdout == ""
    return line


@pytest.mark.parametrize("complaint", BAD_CONFIGS)
def test_a_bad_config_gets_one_message(tmp_path, complaint):
    (tmp_path / "site.toml").write_text(BAD_CONFIGS[complaint])
    assert complaint in one_message("cloud", "--config", tmp_path / "site.toml")


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("inspect nowhere.csv", "nowhere.csv does not exist"),
        ("replay notes.txt --json", "notes.txt: no rows of numbers"),
        ("replay good.csv --model notes.txt", "not a usable Spanward model"),
        ("replay good.csv --report notes.txt/report.html", "notes.txt"),
        ("commission good.csv --out model", "too little data"),
        ("inspect good.csv --unit furlongs", "--unit"),
        ("gateway --config nowhere.toml", "nowhere.toml: No such file"),
    ],
)
def test_a_bad_file_gets_one_message(tmp_path, arguments, complaint):
    (tmp_path / "notes.txt").write_text("Some words.\n")
    write_table(tmp_path / "good.csv", [[trace(bursts([5], length_s=70))]])
    assert complaint in one_message(*arguments.split(), cwd=tmp_path)


def test_the_example_configs_load(pytestconfig):
    configs = [load_config(path) for path in sorted((pytestconfig.rootpath / "deploy").glob("*.toml"))]
    assert [config.structures[0].id if config.structures else config.sim.bridges[0].id for config in configs] == [
        "viaduct"
    ] * 3


def test_from_simulated_files_to_an_alarm_and_its_report(tmp_path, pytestconfig, browser):
    deploy = pytestconfig.rootpath / "deploy"
    (tmp_path / "short.toml").write_text((deploy / "healthy.toml").read_text().replace("= 336", "= 72"))
    spanward("sim", "--config", tmp_path / "short.toml", "--out", tmp_path / "healthy")
    spanward("sim", "--config", deploy / "damaged.toml", "--out", tmp_path / "later")
    learned = spanward_json("commission", tmp_path / "healthy", "--out", tmp_path / "model")
    assert 0.005 < learned["smallest_drop"] < 0.025
    assert learned["temperatures_c"][0] < learned["temperatures_c"][1]
    modes = spanward_json("modes", tmp_path / "later", "--report", tmp_path / "m.html")["modes"]
    assert modes[0]["frequency_hz"] == pytest.approx(3.85, rel=0.02)
    assert "Of the record with the most modes, from 2025-" in (tmp_path / "m.html").read_text()

    replayed = spanward_json(
        "replay", tmp_path / "later", "--model", tmp_path / "model", "--report", tmp_path / "r.html"
    )
    assert replayed["samples"] == 24 * 60_000 * 5
    assert replayed["windows"] == replayed["verdicts"] > 500
    assert [alarm["kind"] for alarm in replayed["alarms"]] == ["structural"]

    page, requests, errors = browser.new_page(), [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("pageerror", lambda error: errors.append(error))
    page.goto((tmp_path / "r.html").as_uri())
    assert page.inner_text("main").count(f"of {replayed['windows']:,} windows: of each 2, the highest") == 2
    assert page.locator("h2").all_inner_texts()[:11] == [
        "Alarms",
        "Trace",
        "Evidence",
        "Modes",
        "Peaks",
        "LSNN",
        "Mode shape",
        "Spectra",
        "Verdicts",
        "Spike raster",
        "Windows",
    ]
    overhangs = page.locator("section .main-svg:first-child").evaluate_all(
        """all => all.map(svg =>
            svg.getBoundingClientRect().bottom - svg.closest("section").getBoundingClientRect().bottom)"""
    )
    assert len(overhangs) == 9
    assert max(overhangs) <= 0
    assert (errors, [url for url in requests if not url.startswith(("file:", "data:", "blob:"))]) == ([], [])


def test_names_stay_text_in_a_report(tmp_path, browser):
    name = "<img src=x onerror=document.title='run'>.csv"
    rows = "".join(f"{n / 100},{value:.6f},0\n" for n, value in enumerate(bursts([5], length_s=70)))
    (tmp_path / name).write_text("time,n1_z [g],</script><b>bold</b>\n" + rows)
    for command in ("replay", "modes"):
        spanward(command, tmp_path / name, "--report", tmp_path / "r.html")
        page = browser.new_page()
        page.goto((tmp_path / "r.html").as_uri())
        assert name in page.inner_text("h1")
        assert "</script><b>bold</b>" in page.inner_text("ul")


def test_inspect_and_modes_on_the_munich_bridge(data):
    (channel,) = spanward_json("inspect", data / "munich")["channels"]
    assert channel | {"node": "ACC01", "axis": "z", "rate_hz": 100, "samples": 72_000} == channel
    assert channel["rms_g"] == pytest.approx(0.151e-3, rel=0.005)
    found = np.array([mode["frequency_hz"] for mode in spanward_json("modes", data / "munich")["modes"]])
    assert found[:4] == pytest.approx([10.8, 12.65, 13.6, 16.3], rel=0.01)
