"""What happens in the field. Each of these has broken another tool, by its users' public reports."""

import subprocess
import sys

import h5py
import nptdms
import numpy as np
import pytest
from msgspec.structs import replace

import spanward
import stories
from parcels import samples, take
from spanward.errors import InputError
from spanward.recordings.recording import Recording
from spanward.recordings.summary import summarise
from spanward.recordings.writer import write_table
from spanward.replaying import replay
from spanward.wire.frames import Framer
from spanward_cloud.archive import gaps
from spanward_cloud.archive import samples as stored
from spanward_cloud.database.database import Database
from stories import START_NS, bursts, trace

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")  # the notes

START_S = START_NS // 10**9


def save(path, values_g, times_s=None, header="time,n1_z [g]"):
    times_s = np.arange(len(values_g)) / 100 if times_s is None else times_s
    np.savetxt(path, np.column_stack([START_S + times_s, values_g]), "%.6f", ",", header=header, comments="")
    return path


def starts_s(replayed):
    return [round(start.timestamp() - START_S) for start in replayed.windows["start"].to_pylist()]


def test_one_channel_only(tmp_path):
    force = np.random.default_rng(0).standard_normal(60_000)
    path = save(tmp_path / "a.csv", 1 + 0.002 * stories.resonance(4.2, 0.01, force))
    assert spanward.modes(path)["frequency_hz"].to_pylist() == [pytest.approx(4.2, rel=0.005)]


@pytest.mark.parametrize("trouble", ["gap", "overlap", "fill"])
def test_no_window_spans_a_gap_an_overlap_or_a_fill_value(tmp_path, trouble):
    values_g, times_s = bursts([50, 200]), np.arange(40_000) / 100
    assert starts_s(spanward.replay(save(tmp_path / "a.csv", values_g))) == [50, 200]
    times_s[8000:] += {"gap": 1, "overlap": -1, "fill": 0}[trouble]
    values_g[8000] = 1e6 if trouble == "fill" else 0
    replayed = spanward.replay(save(tmp_path / "a.csv", values_g, times_s))
    assert (starts_s(replayed), len(replayed.alarms)) == ([pytest.approx(200, abs=1)], 0)


def test_pieces_of_nearly_the_same_rate_are_joined_and_keep_their_rates(tmp_path):
    values_g = bursts([180], rate_hz=50)
    save(tmp_path / "a.csv", values_g[:10_000], np.arange(10_000) / 49.9986)
    save(tmp_path / "b.csv", values_g[10_000:], 10_000 / 49.9986 + np.arange(10_000) / 50)
    traces = list(Recording([tmp_path]))
    assert (traces[0].rate_hz, traces[-1].rate_hz, summarise(traces)[0].gaps) == (49.9986, 50, 0)
    assert starts_s(spanward.replay(tmp_path)) == [180]


def test_a_node_that_claims_52_hz_and_delivers_48_5(tmp_path):
    values_g = bursts(range(20, 3600, 90), 3600, rate_hz=48.5)
    save(tmp_path / "a.csv", values_g, np.arange(len(values_g)) / 48.5, "Sample rate: 52 Hz\ntime,n1_z [g]")
    recording = Recording([tmp_path / "a.csv"])
    traces = list(recording)
    assert {trace.rate_hz for trace in traces} == {48.5}
    assert any("states 52 Hz" in note for note in recording.notes)
    (alarm,) = replay(replace(frame, rate_hz=52.0) for trace in traces for frame in trace.cut(52)).alarms.values()
    assert alarm.finding.kind == "sensor"
    assert "6.7% below" in alarm.finding.message


def test_wild_values_on_one_axis_are_a_glitch_and_no_impact(tmp_path):
    random = np.random.default_rng(0)
    values_g = np.column_stack([bursts(range(20, 3600, 90), 3600, seed=seed) for seed in range(3)])
    for first in range(70_000, 360_000, 18_000):
        values_g[first : first + 12, 1] = random.uniform(-2, 2, 12)
    save(tmp_path / "a.csv", values_g, header="time,n1_x [g],n1_y [g],n1_z [g]")
    assert [channel.glitches > 150 for channel in summarise(Recording([tmp_path]))] == [False, True, False]
    (alarm,) = spanward.replay(tmp_path).alarms.to_pylist()
    assert (alarm["kind"], "y axis has wild values" in alarm["message"]) == ("sensor", True)


def test_a_lorry_at_the_very_end_is_no_glitch():
    assert summarise([trace(bursts([59.8], 60, size=300))])[0].glitches == 0


def test_exact_zeros_and_no_gravity_are_valid(tmp_path):
    values_g = (bursts(range(20, 3600, 90), 3600) / 2.5e-4).round() * 2.5e-4
    assert (values_g == 0).mean() > 0.5
    replayed = spanward.replay(save(tmp_path / "a.csv", values_g))
    assert (len(replayed.windows), len(replayed.alarms)) == (40, 0)
    assert len(spanward.read(tmp_path)["n1"].times) == 360_000


def test_a_file_cut_off_in_its_last_block_keeps_the_rest_and_says_so(tmp_path):
    with nptdms.TdmsWriter(path := tmp_path / "a.tdms") as file:
        for part in np.split(bursts([]), 4):
            file.write_segment([nptdms.ChannelObject("g", "n1_z", part, {"wf_increment": 0.01, "unit_string": "g"})])
    path.write_bytes(path.read_bytes()[:-4003])
    with pytest.warns(UserWarning, match="cut off"):
        assert 30_000 <= len(spanward.read(path)["n1"].times) < 39_500


def test_a_padded_last_row_is_reported(tmp_path):
    path = save(tmp_path / "a.csv", bursts([], 10))
    path.write_bytes(path.read_bytes() + b"17488224" + bytes(300))
    with pytest.warns(UserWarning, match="1 incomplete row"):
        assert len(spanward.read(path)["n1"].times) == 1000


def test_a_file_of_hundreds_of_megabytes_needs_no_more_memory(tmp_path):
    block = "".join(f"{value:.9f},{value:.9f},{value:.9f}\n" for value in bursts([], 1000))
    script = "import resource, sys; from spanward.recordings import options as o, recording as r; "
    script += "print(sum(map(len, r.Recording([sys.argv[1]], o.ReadOptions(100)))), resource.getrusage(0).ru_maxrss)"
    peaks_kb = []
    for blocks in (15, 80):
        with (path := tmp_path / "a.csv").open("w") as file:
            file.writelines(["x [g],y [g],z [g]\n", *[block] * blocks])
        count, peak_kb = map(int, subprocess.check_output([sys.executable, "-c", script, path]).split())
        assert count == 100_000 * blocks
        peaks_kb.append(peak_kb)
    assert path.stat().st_size > 290e6
    path.unlink()
    assert peaks_kb[1] < peaks_kb[0] + 50_000


def test_mat_v7_3_with_channels_in_rows(tmp_path):
    values_g = np.random.default_rng(0).normal(0, 0.01, (3, 500)).round(6)
    with h5py.File(path := tmp_path / "a.mat", "w", userblock_size=512) as file:
        file["acc"], file["Fs"] = values_g.T, [[125.0]]  # MATLAB stores every array transposed
        file["unit"] = np.array([[ord("g")]], np.uint16)
        file["unit"].attrs["MATLAB_class"] = np.bytes_("char")
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file")
    nodes = spanward.read(path)
    assert {node.rate_hz for node in nodes.values()} == {125}
    np.testing.assert_allclose(np.hstack([node.acceleration_g for node in nodes.values()]).T, values_g, atol=1e-9)


@pytest.mark.parametrize("reboot_ns", [0, START_NS + 10**9], ids=["in 1970", "back"])
def test_time_after_a_reboot_overwrites_nothing(tmp_path, reboot_ns):
    good, after = stories.trace(np.full(500, 1.0)), stories.trace(np.full(200, 0.5), start_ns=reboot_ns)
    frames = [*Framer(1).frames(good.cut(100)), *Framer(2).frames(after.cut(100))]
    take(record := Database(tmp_path / "cloud"), samples(frames))
    kept = stored.read(record, "a", ["n1"], 0, 2 * START_NS)
    assert np.array_equal(np.vstack([trace.counts for trace in kept]), good.counts)
    assert gaps.tallies(record, "a", 0, 2 * START_NS)["n1"].misdated_s == 2
    write_table(tmp_path / "a.csv", [[good, after]])
    assert spanward.read(tmp_path / "a.csv")["n1"].acceleration_g[:, 0].tolist() == [1] * 500 + [0.5] * 200


def test_stamps_in_whole_seconds_lose_no_sample(tmp_path):
    values_g = bursts([], 30).round(6)
    node = spanward.read(save(tmp_path / "a.csv", values_g, (np.arange(3000) + 37) // 100))["n1"]
    assert (node.rate_hz, node.times[0].astype(int)) == (100, START_NS + 370_000_000)
    np.testing.assert_allclose(node.acceleration_g[:, 0], values_g, atol=1e-9)


def test_clipping_is_flagged_and_kept_out_of_verdicts(tmp_path, model):
    values_g = np.minimum(1 + bursts([50], size=15_000) + bursts([200], seed=1), 2)
    save(tmp_path / "a.csv", values_g)
    assert summarise(Recording([tmp_path]))[0].clipped == pytest.approx((values_g == 2).sum(), abs=2)
    assert [caveat == "clipped" for caveat in spanward.replay(tmp_path, model).windows["doubt"].to_pylist()] == [1, 0]


@pytest.mark.parametrize(("unit", "gravity"), [("g", 9.81), ("g", 1000), ("g", 16_384), ("m/s2", 1)])
def test_wrong_units_are_caught(tmp_path, unit, gravity):
    with pytest.raises(InputError, match="Check its unit"):
        spanward.read(save(tmp_path / "a.csv", gravity * (1 + bursts([5], 20)), header=f"time,n1_z [{unit}]"))
