"""`tfmon inspect` on TFLite Micro's arena in a process, a core and a dump."""

import json
import re
import subprocess

import pytest

pytestmark = pytest.mark.native


@pytest.fixture(scope="module")
def waiting(shared_run, host, micro_model, tmp_path_factory):
    """A bare process that has dropped one interpreter, and has dumped the arena of another."""
    dump = tmp_path_factory.mktemp("dump") / "ram.bin"
    path = micro_model("chain")
    dropped = ("size:60000", f"load:{micro_model('convolutions')}")
    kept = ("size:2000000", f"load:{path}", "invoke", "print", f"dump:{dump}", "drop:0")
    env = {"OPENBLAS_NUM_THREADS": 1, "MALLOC_MMAP_THRESHOLD_": 1_000_000}
    started = shared_run.start(
        *host,
        f"bisect:{path}",
        *dropped,
        *kept,
        "wait",
        preload=[],
        env=env,
        stderr=subprocess.STDOUT,
    )
    printed = "".join(iter(lambda: started.process.stdout.readline() or "waiting\n", "waiting\n"))
    own = {
        f"{half}_bytes": int(re.search(rf"{half} (\d+)", printed)[1]) for half in ("head", "tail")
    }
    bisected = int(re.search(r"^\d+$", printed, re.MULTILINE)[0])
    return started.pid, dump, re.search(r"^0x\w+$", printed, re.MULTILINE)[0], own, bisected


@pytest.fixture
def inspect(tfmon, tmp_path):
    return lambda *words: tfmon("inspect", *words, cwd=tmp_path)


def report_of(result):
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


@pytest.mark.parametrize("form", ["process", "core", "dump"])
def test_each_form_gives_micros_own_figures(inspect, waiting, micro_model, tmp_path, form):
    pid, dump, address, own, bisected = waiting
    words = (
        [dump, "--model", micro_model("chain"), "--address", address] if form == "dump" else [pid]
    )
    if form == "core":
        subprocess.run(
            ["gcore", "-o", tmp_path / "core", str(pid)], check=True, capture_output=True
        )
        words = [tmp_path / f"core.{pid}"]
    report = report_of(inspect(*words, "--json"))
    if form == "core":
        words[0].unlink()
    assert len(report["micro_arenas"]) == 1
    assert own.items() <= report["micro_arena"].items()
    assert 0 <= report["micro_arena"]["smallest_bytes"] - bisected <= 64
    assert [op["name"] for op in report["micro_ops"]] == ["MUL", "ADD"] * 20


def test_a_dump_has_only_micros_answer(inspect, tfmon, waiting, micro_model, tmp_path):
    _, dump, address, _, bisected = waiting
    done = inspect(dump, "--model", micro_model("chain"), "--address", address, "-o", "ram.tfmon")
    assert f"The smallest arena is {bisected:,} B" in done.stdout
    assert "footprint" not in done.stdout.lower() and "this host's" not in done.stdout
    assert tfmon("report", tmp_path / "ram.tfmon").stdout == done.stdout


def test_another_model_gives_no_size(inspect, waiting, micro_model):
    _, dump, address, own, _ = waiting
    report = report_of(
        inspect(dump, "--model", micro_model("stateful"), "--address", address, "--json")
    )
    assert report["micro_arena"]["smallest_bytes"] is None and report["micro_ops"] == []
    assert own.items() <= report["micro_arena"].items()
    assert any("do not fit the model" in note["text"] for note in report["notes"])


def test_bad_input_is_named(inspect, waiting, micro_model, tmp_path):
    _, dump, address, _, _ = waiting
    model = micro_model("chain")
    (tmp_path / "empty").touch()
    for words, cause in [
        (
            (dump, "--model", model, "--address", "0x1000"),
            "no arena of TFLite Micro at that address",
        ),
        (("empty", "--model", model, "--address", "0"), "no arena"),
        ((dump, "--model", dump, "--address", address), "is not a .tflite model"),
        ((dump, "--model", "absent", "--address", address), "cannot open absent"),
        ((dump, "--model", model, "--address", "2000h"), "--address"),
        ((dump, "--address", address), "--model"),
        ((dump, "--model", model), "--address"),
    ]:
        done = inspect(*words)
        assert done.returncode == 2 and cause in done.stderr, words
    assert list(tmp_path.glob("*.tfmon")) == []
