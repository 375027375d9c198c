"""Prometheus's textfile over time: counters, --every, folders and the manual's alert."""

import json
import re
import shutil
import signal
import subprocess

import pytest

from tests.cli.tools import ONE_THREAD, SERVICE, WHERE, ask, output_of, refusal_of
from tests.export.metrics import Metrics, counters_in, falls
from tests.export.stepping import start_script, stopped, until
from tests.support import ROOT

EVERY = ("export", "--to", "prometheus", "--every", "20ms", "-o")
LEAK_BYTES = 50_000

LOAD_FOR_EACH_REQUEST = """
import sys
import infer, numpy
image = numpy.ones([1500, 1500], numpy.float32)
print("ready", flush=True)
while True:
    interpreter = infer.import_runtime().Interpreter(sys.argv[1])
    interpreter.resize_tensor_input(0, image.shape)
    interpreter.allocate_tensors()
    interpreter.set_tensor(0, image)
    interpreter.invoke()
"""

SET_STRINGS_THEN_INVOKE = """
import sys
import infer, numpy
interpreter = infer.load(sys.argv[1], builtin=True)
interpreter.set_tensor(0, numpy.array([b"x" * 500_000] * 2))
print("ready", flush=True)
input()
interpreter.invoke()
print("done", flush=True)
input()
"""


@pytest.fixture
def textfile(tmp_path):
    (tmp_path / "textfiles").mkdir()
    return tmp_path / "textfiles/tfmon.prom"


@pytest.fixture
def start_exporter(run, build, textfile):
    def start(target):
        exporter = run.start(build.command, *EVERY, textfile, target, preload=[])
        until(lambda: textfile.exists() or exporter.process.poll() is not None)
        assert textfile.exists(), exporter.wait().stderr
        return exporter

    return start


@pytest.fixture
def start_service(run):
    def start(leak=0, **settings):
        live = run.start(*SERVICE, leak, env=ONE_THREAD | settings)
        assert live.process.stdout.readline() == "ready\n"
        return live

    return start


def kill(live):
    live.process.kill()
    live.wait()


def processes_in(textfile):
    """Each process's ending, by its pid."""
    rows = re.findall(r'^tfmon_info\{.*pid="(\d+)".*ended="(\w+)"', textfile.read_text(), re.M)
    return {int(pid): ending for pid, ending in rows}


def test_an_arena_does_not_pass_through_the_heaps_figures(run, tfmon):
    live = start_script(run, LOAD_FOR_EACH_REQUEST, WHERE)
    readings = []
    for _ in range(60):
        with stopped(live):
            text = output_of(tfmon("export", "--to", "prometheus", "--per-op", "-o", "-", live.pid))
        peaks = re.findall(r"^(tfmon_peak_bytes\{.*\}) (\d+)$", text, re.MULTILINE)
        # A call that turns out to be none is taken back, which only the earlier file can hide.
        blocks = {key: value for key, value in counters_in(text).items() if "_calls_" not in key}
        readings.append(blocks | {series: int(value) for series, value in peaks})
    assert set().union(*map(falls, readings, readings[1:])) == set()
    assert falls(readings[-1], readings[0])


def test_a_block_that_is_found_in_a_tensor_later_lowers_no_counter(run, tfmon, model, textfile):
    def scrape(output):
        text = output_of(tfmon("export", "--to", "prometheus", "--per-op", "-o", output, live.pid))
        return counters_in(text or output.read_text())

    live = start_script(run, SET_STRINGS_THEN_INVOKE, model("strings", 2))
    before = scrape(textfile)
    ask(live)
    ledger = scrape("-")
    assert falls(before, ledger), "the input no longer starts in the heap: find another case"
    assert scrape(textfile) == {key: max(before.get(key, 0), ledger[key]) for key in ledger}


def test_another_processs_counters_are_not_taken_over(tfmon, wrapped, dynamic, textfile):
    for each in (wrapped, dynamic):
        output_of(tfmon("export", "--to", "prometheus", "-o", textfile, each.capture))
    alone = output_of(tfmon("export", "--to", "prometheus", "-o", "-", dynamic.capture))
    assert textfile.read_text() == alone


def test_a_process_is_followed_to_its_end(start_service, start_exporter, textfile):
    live = start_service()
    exporter = start_exporter(live.pid)
    ask(live)
    until(lambda: Metrics(textfile).values("invokes_total") == [20])
    ask(live)
    until(lambda: Metrics(textfile).values("invokes_total") == [40])
    assert live.wait().status == exporter.wait().status == 0
    assert processes_in(textfile) == {live.pid: "exit"}
    assert list(textfile.parent.iterdir()) == [textfile]


def test_a_capture_is_followed_when_it_is_moved_away(start_service, start_exporter, textfile):
    live = start_service()
    exporter = start_exporter(live.capture)
    live.output.rename(live.output.with_suffix(".1"))
    kill(live)
    assert exporter.wait().status == 0
    assert processes_in(textfile) == {live.pid: "killed"}


def test_a_capture_is_followed_when_it_is_written_anew(start_service, start_exporter, textfile):
    live = start_service()
    exporter = start_exporter(live.pid)
    with stopped(exporter):
        live.capture.unlink()
        live.live_file.unlink()
        until(lambda: ask(live) or live.captures)
    ask(live)
    invokes = live.report["invokes"]
    until(lambda: Metrics(textfile).values("invokes_total") == [invokes])
    assert processes_in(textfile) == {live.pid: "running"}
    kill(live)
    assert exporter.wait().status == 0


def test_a_folder_shows_what_runs_and_the_last_to_end(
    start_service, start_exporter, textfile, tmp_path, known_blocks, tfmon
):
    folder = tmp_path / "captures"
    folder.mkdir()
    exporter = start_exporter(folder)
    assert textfile.read_text() == ""

    (folder / "junk.tfmon").write_text("junk")
    shutil.copy(known_blocks("opening").capture, folder)  # It saw no TFLite.
    first, other = (start_service(TFMON_OUTPUT=folder, TFMON_LABEL=name) for name in "ab")
    (folder / "latest.tfmon").symlink_to(first.capture)
    until(lambda: processes_in(textfile) == {first.pid: "running", other.pid: "running"})
    ask(first)
    until(lambda: Metrics(textfile).values("invokes_total", label="a") == [20])

    kill(first)
    kill(other)
    until(lambda: processes_in(textfile) == {first.pid: "killed", other.pid: "killed"})
    second = start_service(TFMON_OUTPUT=folder, TFMON_LABEL="a")
    until(lambda: processes_in(textfile) == {second.pid: "running", other.pid: "killed"})
    second.wait()
    until(lambda: processes_in(textfile) == {second.pid: "exit", other.pid: "killed"})

    exporter.process.terminate()
    assert exporter.wait().status == 0
    assert exporter.stderr.count("junk.tfmon: ") == 1
    textfile.unlink()
    once = tfmon("export", "--to", "prometheus", "-o", textfile, folder)
    assert processes_in(textfile) == {second.pid: "exit", other.pid: "killed"}
    assert "junk.tfmon: " in once.stderr


def test_it_outlasts_a_failure_to_write(start_service, start_exporter, textfile):
    exporter = start_exporter(start_service().pid)
    textfile.parent.rename(textfile.parent.with_suffix(".1"))
    until(lambda: "cannot write" in exporter.process.stderr.readline())
    textfile.parent.mkdir()
    until(textfile.exists)
    exporter.process.send_signal(signal.SIGTERM)
    assert exporter.wait().status == 0


@pytest.mark.parametrize(
    ("flags", "target", "cause"),
    [
        (("--to", "massif", "-o", "out"), ".", "only for --to prometheus"),
        (("--to", "prometheus", "-o", "-"), ".", "cannot be stdout"),
        (("--to", "prometheus", "-o", "/dev/null"), ".", "or a device"),
        (("--to", "prometheus", "-o", "no/such"), ".", "cannot write"),
        (("--to", "prometheus", "-o", "out"), "missing", "missing: No such file"),
    ],
)
def test_what_cannot_work_is_refused_at_once(tfmon, tmp_path, flags, target, cause):
    assert cause in refusal_of(tfmon("export", "--every", "1s", *flags, target, cwd=tmp_path))


def test_the_manuals_alert_fires_for_a_running_leak_alone(start_service, tfmon, tmp_path, textfile):
    folder = tmp_path / "captures"
    leaks = {"leaking": LEAK_BYTES, "sound": 0, "dead": LEAK_BYTES, "young": 0}
    services = {
        label: start_service(leak, TFMON_OUTPUT=folder, TFMON_LABEL=label)
        for label, leak in leaks.items()
    }
    for label in ("leaking", "sound", "dead") * 5:
        ask(services[label])
    kill(services["dead"])
    output_of(tfmon("export", "--to", "prometheus", "-o", textfile, folder))
    metrics = Metrics(textfile)
    verdicts = {label: metrics.values("leak_found", label=label) for label in leaks}
    assert verdicts == {"leaking": [1], "sound": [0], "dead": [1], "young": [0]}
    assert [metrics.values("leak_verdict_known", label=name) for name in leaks] == [
        [1],
        [1],
        [1],
        [0],
    ]
    leak = services["dead"].report["findings"][0]
    assert leak["bytes"] == pytest.approx(LEAK_BYTES, rel=0.05)
    assert metrics.values("leak_bytes_per_hour", label="dead") == [leak["bytes_per_hour"]]
    (seconds_left,) = metrics.values("leak_time_left_seconds", label="dead")
    assert seconds_left == pytest.approx(leak["seconds_left"], abs=1)
    assert metrics.values("leak_bytes_per_hour", label="sound") == []

    (rule,) = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs/exports.md").read_text(), re.DOTALL)
    (tmp_path / "rules.yml").write_text(rule)
    samples = re.findall(r"^(tfmon_.*) (\d+)$", textfile.read_text(), re.MULTILINE)
    (labels,) = metrics.labels("leak_found", label="leaking")
    summary = f"{labels['program']} leaking (pid {services['leaking'].pid}) leaks memory"
    alert = {"exp_labels": labels, "exp_annotations": {"summary": summary}}
    case = {
        "interval": "1m",
        "input_series": [{"series": name, "values": f"{value}x10"} for name, value in samples],
        "alert_rule_test": [
            {"alertname": "MemoryLeak", "eval_time": "4m", "exp_alerts": []},
            {"alertname": "MemoryLeak", "eval_time": "6m", "exp_alerts": [alert]},
        ],
    }
    (tmp_path / "test.yml").write_text(json.dumps({"rule_files": ["rules.yml"], "tests": [case]}))
    argv = ["promtool", "test", "rules", tmp_path / "test.yml"]
    result = subprocess.run(argv, capture_output=True, text=True, check=False)
    assert "SUCCESS" in output_of(result)
