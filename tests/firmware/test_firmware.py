"""The exported C against the gateway: on this machine under the sanitizers, and on an emulated Cortex-M4."""

import math
import subprocess
from itertools import chain

import numpy as np
import pytest

import stories
from clouds import Cloud
from services import Site, eventually, program, spanward, spanward_json
from spanward import snn
from spanward.edge.pipeline import Pipeline
from spanward.errors import InputError
from spanward.learning.commissioning import train
from spanward.learning.recipe import Recipe
from spanward.model.model import damage_scores
from spanward.model.model_file import save_model
from spanward.recordings.recording import Recording
from spanward.recordings.writer import write_table
from spanward.settings import Broker
from spanward.wire import topics
from spanward.wire.client import Link
from spanward.wire.frames import Framer, decode_frame
from spanward.wire.messages import IntervalResult
from spanward_firmware import loop
from spanward_firmware.emulator import HARNESS, WARNINGS, Emulator
from spanward_firmware.export import export, in_8_bits
from spanward_sim.scenario import ColdSnap, Shock, Weather

SANITIZED = (
    "-std=c99",
    "-O1",
    *WARNINGS,
    "-Werror",
    "-fsanitize=address,undefined,float-cast-overflow",
    "-fno-sanitize-recover=all",
)

pytestmark = pytest.mark.programs


@pytest.fixture(scope="module")
def labelled():
    return [
        list(stories.recorded(8, 20, 60, nodes=1, axes="z", damage=damage))
        for damage in ((), (stories.Damage(44, 0.5),))
    ]


def on_host(folder, pieces):
    """What the harness gives for each piece in turn, as `feed` would."""
    sources = *folder.glob("spanward*.c"), HARNESS / "feed.c"
    subprocess.run(
        [program("gcc", "gcc"), *SANITIZED, "-I", folder, *sources, "-lm", "-o", folder / "feed"], check=True
    )
    output = subprocess.run(
        [folder / "feed"], input=b"".join(piece for _, piece in pieces), stdout=-1, check=True
    ).stdout
    frames, ends_ns = loop.frames_in(output)[::-1], iter([trace.end_ns for trace, _ in pieces])

    def feed(_):
        due, end_ns = [], next(ends_ns)
        while frames and -(10**12) < decode_frame(frames[-1]).trace.end_ns - end_ns <= 1000:
            due.append(frames.pop().ljust(loop.FRAME_BYTES))
        return b"".join(due)

    return feed


def is_near_tie(model, pair):
    """Whether the gateway gives the node's score too, once its coefficients are nudged by float32's rounding."""
    if not (pair.gateway and pair.node) or pair.gateway.verdict.doubt != pair.node.verdict.doubt:
        return False
    described, network, coefficients = model.description, model.network, pair.coefficients
    nudged = coefficients * (1 + np.random.default_rng(0).normal(0, 5e-5, (200, *coefficients.shape[1:])))
    return np.abs(damage_scores(network, described.encoder(nudged)) - pair.node.verdict.score).min() < loop.SAME_SCORE


def check(model, folder, traces, rate_hz=100.0, least=1, emulated=True):
    """Returns the gateway's doubts."""
    export(model, rate_hz, folder)
    traces = list(loop.one_node(traces, model, rate_hz, None))
    feeds = {"host": on_host(folder, list(loop.pieces(traces)))}
    if emulated:
        program("arm-none-eabi-gcc", "gcc-arm-none-eabi")
        feeds["Cortex-M4"] = (emulator := Emulator(folder)).feed
        assert emulator.warnings == ""
    caveats = []
    for name, feed in feeds.items():
        pairs = loop.compare(model, traces, feed).pairs
        differing = [pair for pair in pairs if not pair.agrees]
        print(f"{name}: {len(differing)} near ties in {len(pairs)} windows")
        assert len(pairs) >= least
        assert [pair for pair in differing if not is_near_tie(model, pair)] == []
        assert len(differing) <= 1 + len(pairs) / 100
        for ours, theirs in ((pair.gateway, pair.node) for pair in pairs):
            assert (theirs.rms_g, theirs.threshold_g) == pytest.approx((ours.rms_g, ours.threshold_g), rel=1e-3)
            assert (theirs.temperature_c, theirs.end_ns) == (ours.temperature_c, pytest.approx(ours.end_ns, abs=1000))
        caveats = [pair.gateway.verdict.doubt for pair in pairs]
    return caveats


@pytest.mark.parametrize(
    ("preset", "encoding", "hours"), [("thesis-150", "spikes", 8), ("thesis-50", "currents", 3), (None, None, 19)]
)
def test_a_thousand_windows_get_the_gateways_verdicts(tmp_path, data, labelled, model, preset, encoding, hours):
    model = train(*labelled, Recipe(preset, encoding=encoding, steps=500)) if preset else model
    frost, impact = Weather(cold_snaps=(ColdSnap(0, 400, 30),)), (Shock("impact", 140.02, 5, 15),)
    days = [
        stories.recorded(8 + 24 * n, 8 + 24 * n + hours / 2, 10, nodes=1, damage=damage)
        for n, damage in enumerate(((), stories.DAMAGE))
    ]
    odd = stories.recorded(100, 101, 10, nodes=1, weather=frost), stories.recorded(140, 141, 10, nodes=1, shocks=impact)
    caveats = check(model, tmp_path / "simulated", chain(*days, *odd), least=1000)
    assert {None, "weather", "clipped"} <= {*caveats}
    assert "unfamiliar" in check(model, tmp_path / "munich", Recording([data / "munich"]), least=5)


@pytest.mark.parametrize(
    ("recipe", "rate_hz"),
    [
        (Recipe("T10-W05", encoding="first-spike", neurons=29, adaptive_share=0.5, steps=100), 125.0),
        (Recipe("thesis-50", encoding="lif", bits=4, steps=100), 62.5),
        (Recipe("bands", encoding="currents", bits=8, steps=100), 200.0),
    ],
)
def test_other_rates_encoders_and_weights(tmp_path, labelled, recipe, rate_hz):
    check(train(*labelled, recipe), tmp_path, stories.recorded(30, 36, nodes=1, rate_hz=rate_hz), rate_hz, least=10)


def test_extreme_samples_are_clean_under_the_sanitizers(tmp_path, model):
    signals = (
        np.random.default_rng(0).integers(2, size=7000),
        np.sign(np.sin(np.arange(7000) / 4)) * (2**31 - 1),
        np.zeros(7000),
    )
    traces = (
        stories.trace(1e-6 * signal, start_ns=n * 70 * 10**9, temperature_c=1e30 * n)
        for n, signal in enumerate(signals)
    )
    pieces = list(loop.pieces(traces))
    export(model, 100.0, tmp_path)
    feed = on_host(tmp_path, pieces)
    verdicts = [decode_frame(frame).result.verdict for _ in pieces for frame in loop.frames_in(feed(None))]
    assert {verdict.doubt for verdict in verdicts} == {"clipped"}


def test_the_command_as_a_newcomer_uses_it(tmp_path, model, browser):
    save_model(model, tmp_path / "model")
    write_table(tmp_path / "day.parquet", [list(stories.recorded(8, 8.2, 10, nodes=1))])
    emulating = "--emulate", tmp_path / "day.parquet", "--report", tmp_path / "r.html"
    program("arm-none-eabi-gcc", "gcc-arm-none-eabi")
    stated = spanward_json("firmware", tmp_path / "model", "--bits", 8, "--out", tmp_path / "c")
    found = spanward_json("firmware", tmp_path / "model", "--bits", 8, "--out", tmp_path / "c", *emulating)
    assert (found["model"], found["differences"], found["sensor_bytes"]) == (in_8_bits(model).id, 0, 18_000)
    assert all(0.8 * stated[size] < found[size] <= stated[size] for size in ("ram_bytes", "flash_bytes"))
    assert 0 < 2 * found["instructions"]["network"] < found["dense_instructions"]
    (page := browser.new_page()).goto((tmp_path / "r.html").as_uri())
    assert page.locator(".scatterlayer .trace").count() == 3

    command = (tmp_path / "c" / "README.md").read_text().split("```sh\n")[1].split("\n")[0]
    assert subprocess.check_output(
        command.replace("cc", f"cc {' '.join(SANITIZED)}"), shell=True, cwd=tmp_path / "c"
    ).endswith(b"passed\n")
    (tmp_path / "c" / "own.c").write_text(
        '#include "spanward.h"\nvoid sw_rfft(float *i, float *o, uint32_t n) { i[0] = 1e5; sw_portable_rfft(i, o, n); }'
    )
    assert (
        b"FAILED"
        in subprocess.run(command.replace("cc", "cc -DSW_OWN_FFT"), shell=True, cwd=tmp_path / "c", stdout=-1).stdout
    )


def test_the_emulator_counts_instructions_and_its_dense_network_is_the_same(tmp_path, model):
    program("arm-none-eabi-gcc", "gcc-arm-none-eabi")
    export(model, 100.0, tmp_path)
    inputs = snn.rank_order(np.random.default_rng(0).random((1, 1, model.network.inputs)), 10)
    emulator = Emulator(tmp_path)
    for dense in (False, True):
        assert emulator.network(inputs, dense)[0] == pytest.approx(model.network.infer(inputs)[0], abs=1e-3)
    body = "movs r2, #100; 1: cmp r2, #50; ite gt; addgt.w r3, r3, #4096; movle r3, r2; subs r2, #1; bne 1b; bx lr"
    known = f'__attribute__((naked)) void sw_lsnn(void) {{ __asm__(".syntax unified; {body}"); }}'
    (tmp_path / "spanward_lsnn.c").write_text(known)
    assert Emulator(tmp_path).network(inputs)[1] == 1 + 6 * 100 + 1


def test_what_cannot_be_exported_is_refused_with_the_reason(tmp_path, labelled, model):
    refused = {
        "mono-directional": (train(*labelled, Recipe("thesis-50", "bi-lsnn", steps=1)), 100),
        "waveform": (train(*labelled, Recipe("waveform", encoding="delta", steps=1)), 100),
        "kB of flash": (train(*labelled, Recipe("thesis-50", neurons=512, steps=1)), 100),
        "kB of RAM": (model, 1000),
        "cannot show": (model, 10),
    }
    for reason, given in refused.items():
        with pytest.raises(InputError, match=reason):
            export(*given, tmp_path / "c")
    assert not (tmp_path / "c").exists()


def test_a_node_that_sends_only_verdicts_raises_the_alarm(tmp_path, mosquitto, model):
    """It runs the 8-bit form of the gateway's model, which the registry has too. Alone, it cannot earn green."""
    quantised = in_8_bits(model)
    export(quantised, 100.0, tmp_path / "c")
    traces = chain(stories.recorded(128, 129, 10), stories.recorded(129, 130.5, 10, damage=(stories.Damage(44, 0.25),)))
    pieces = list(loop.pieces(loop.one_node(traces, quantised, 100.0, "n3")))
    feed = on_host(tmp_path / "c", pieces)
    frames = [frame for _ in pieces for frame in loop.frames_in(feed(None))]
    site = Site(tmp_path, mosquitto)
    with site.cloud, site.gateway, Link(Broker(port=mosquitto.port), "test") as link:
        eventually(site.status)
        save_model(model, tmp_path / "floats")
        for path in (tmp_path / "c" / "model.safetensors", tmp_path / "floats"):
            spanward("model", "add", "viaduct", path, "--config", site.config)
        eventually(lambda: site.running() == model.id)

        def publish(some):
            for frame in some:
                link.publish(topics.frame("viaduct", "n"), frame, qos=1).wait_for_publish()

        publish(frames[:50])
        eventually(lambda: site.status()["reason"].startswith("only 0 of its 5 commissioned nodes"))
        publish(frames[48:])
        eventually(lambda: site.status()["state"] == "alarm")
        assert "first near node n. LSNN, at n: -" in site.status()["reason"]
        eventually(lambda: site.rows("SELECT model, count(*) FROM results") == [(quantised.id, len(frames))])


def test_verdicts_beside_samples_and_of_an_unknown_model(tmp_path, model):
    pipeline, cloud, events = Pipeline(model), Cloud(tmp_path, model), []
    for frame in Framer(1).frames(stories.recorded(128, 128.9, 10, axes="z")):
        events += pipeline.push(frame)
        if frame.trace.node == "n1":
            for node, score, model_id in (
                ("good", 0.1, model.id),
                ("idle", math.nan, model.id),
                ("odd", 1.0, "00" * 6),
            ):
                events += pipeline.push(
                    decode_frame(stories.verdict_frame(frame.sequence, frame.trace.end_ns, score, model_id, node))
                )
    assert [len(event.nodes) for event in events if isinstance(event, IntervalResult)] == [8] * 5
    assert cloud.send(events, dict.fromkeys(pipeline.nodes, frame.trace.end_ns)) == []
    nodes = {status.node: status for status in cloud.ingest.monitors["a"].status().nodes}
    assert (nodes["good"].evidence is not None, nodes["idle"].healthy, nodes["odd"].healthy) == (True, True, False)


def test_nodes_that_send_only_verdicts_earn_green_if_there_are_enough(tmp_path, model):
    for count, state in ((1, "cannot tell"), (5, "no change detected")):
        pipeline, cloud, events = Pipeline(model), Cloud(tmp_path / str(count), model), []
        for minute in range(60):
            end_ns = stories.START_NS + (128 * 60 + minute) * 60 * 10**9
            for node in range(count):
                frame = stories.verdict_frame(minute, end_ns, 0.2, model.id, f"n{node + 1}")
                events += pipeline.push(decode_frame(frame))
        cloud.send(events, dict.fromkeys(pipeline.nodes, end_ns))
        assert cloud.status().state == state
