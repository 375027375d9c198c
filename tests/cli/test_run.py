"""tfmon run."""

import json
import os
import shutil
import signal
import sys
from pathlib import Path

import pytest

from tests.cli.tools import WHERE, refusal_of
from tests.support import INFER

# Counts the signals that it gets until a line comes in.
LISTENER = """
import os, select, signal, sys
for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1):
    signal.signal(number, lambda number, frame: os.write(1, b"got %d\\n" % number))
print("ready", os.getpid(), flush=True)
# Python holds back a signal that comes just before a blocking call, until that call returns.
while not select.select([0], [], [], 0.01)[0]:
    pass
sys.exit(7)
"""


@pytest.fixture
def launch(build, run):
    return lambda *argv, **options: run(build.command, "run", *argv, preload=[], **options)


def test_prints_the_summary_apart_from_the_programs_output(launch, run):
    result = launch("--", *INFER, WHERE, "--builtin")
    assert result.stdout == run(*INFER, WHERE, "--builtin", preload=[]).stdout
    for text in (
        "exited after",
        "20 invokes",
        "Where does that go?",
        "Largest lines and layers",
        "tfmon report",
    ):
        assert text in result.stderr


def test_summarizes_the_process_that_used_tflite(launch):
    result = launch("--", "sh", "-c", '"$@"; exit 3', "-", *INFER, WHERE, status=3)
    assert "20 invokes" in result.stderr
    assert "all 2 captures" in result.stderr


def test_summarizes_a_killed_program_and_dies_as_it_did(launch, two_ops):
    result = launch(two_ops, "FIRST", 100, "kill", status=-signal.SIGKILL)
    for text in ("did not end cleanly", "was in BRIEF_1", "refused 1 request", "signal 9"):
        assert text in result.stderr


@pytest.mark.parametrize("separator", [[], ["--"]])
def test_leaves_arguments_and_stdin_alone(launch, separator):
    words = ["--help", "-q", "--", "[1,2]", "", "a b", "report"]
    script = "import json, sys; print(json.dumps([sys.stdin.read(), *sys.argv[1:]]))"
    result = launch(
        "-q", "--stacks", "1G", *separator, sys.executable, "-c", script, *words, stdin="in"
    )
    assert json.loads(result.stdout) == ["in", *words]
    assert result.stderr == ""


def test_turns_flags_into_settings_and_keeps_the_environment(launch, library, tmp_path):
    flags = [
        "-o",
        "new/place",
        "--format",
        "CSV, json",
        "--stacks=64 KiB",
        "--buffer-events",
        "10,000",
        "--attach",
        "Hooks",
    ]
    result = launch(*flags, "env", env={"LD_PRELOAD": "libm.so.6", "PYTHONPATH": "mine"})
    variables = dict(line.split("=", 1) for line in result.stdout.splitlines() if "=" in line)
    assert variables["LD_PRELOAD"] == f"{library.resolve()}:libm.so.6"
    assert variables["PYTHONPATH"].startswith("mine:")
    assert variables["TFMON_OUTPUT"] == str(tmp_path / "new/place")
    settings = [variables[f"TFMON_{name}"] for name in ("STACKS", "BUFFER_EVENTS", "ATTACH")]
    assert settings == ["65536", "10000", "hooks"]
    assert {path.suffix for path in (tmp_path / "new/place").iterdir()} == {
        ".tfmon",
        ".csv",
        ".json",
    }


@pytest.mark.parametrize("flags", [["-qo", "place"], ["-qoplace"], ["-q", "-oplace"]], ids=" ".join)
def test_short_flags_can_be_run_together(launch, tmp_path, flags):
    result = launch(*flags, "printenv", "TFMON_OUTPUT")
    assert (result.stdout, result.stderr) == (f"{tmp_path / 'place'}\n", "")


def test_flags_turn_off_what_the_environment_turns_on(build, launch, two_ops):
    flags = ["--stacks", "Off", "--buffer-events", "off", "--format", "none"]
    env = {"TFMON_STACKS": 0, "TFMON_BUFFER_EVENTS": 64, "TFMON_FORMAT": "csv"}
    (capture,) = launch(*flags, two_ops, "FIRST", 100, env=env).output.iterdir()
    report = build.report(capture)
    assert (report["stack_min_bytes"], report["events"]["capacity"]) == (None, 0)


def test_passes_signals_on(build, run):
    started = run.start(build.command, "run", "-q", sys.executable, "-c", LISTENER, preload=[])
    assert started.process.stdout.readline().startswith("ready")
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1):
        started.process.send_signal(number)
        assert started.process.stdout.readline() == f"got {number.value}\n"
    assert started.wait(stdin="\n").status == 7


@pytest.mark.parametrize("leaves_group", [False, True])
def test_a_signal_to_the_group_arrives_once(build, run, leaves_group):
    """Real-time signals queue and keep their order, so none can hide in another."""
    program = f"""if True:
        import os, signal
        numbers = [signal.SIGRTMIN, signal.SIGRTMIN + 1]
        signal.pthread_sigmask(signal.SIG_BLOCK, numbers)
        if {leaves_group}: os.setpgid(0, 0)
        print("ready", flush=True)
        while True: print(signal.sigwait(numbers) - numbers[0], flush=True)"""
    started = run.start(build.command, "run", "-q", sys.executable, "-c", program, preload=[])
    assert started.process.stdout.readline() == "ready\n"
    for _ in range(10):
        os.killpg(started.pid, signal.SIGRTMIN)
        os.kill(started.pid, signal.SIGRTMIN + 1)
        assert [started.process.stdout.readline() for _ in range(2)] == ["0\n", "1\n"]


def test_the_program_does_not_outlive_it(build, run):
    started = run.start(build.command, "run", "sh", "-c", "echo ready; exec sleep 300", preload=[])
    assert started.process.stdout.readline() == "ready\n"
    started.process.kill()
    # Its pipes close only when the program has gone too.
    assert started.wait(timeout=60).status == -signal.SIGKILL


def test_ctrl_c_arrives_once(terminal, tmp_path):
    screen = terminal("run", "-o", tmp_path, "--", sys.executable, "-c", LISTENER)
    screen.expect("ready")
    screen.type("\x03")
    screen.expect("got 2")
    screen.type("\n")
    assert screen.finish() == 7
    assert screen.raw.count(b"got 2") == 1


def test_keeps_the_signal_state_that_it_was_given(launch):
    def prepare():
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_SETMASK, [signal.SIGUSR2])

    result = launch("-q", "cat", "/proc/self/status", preexec_fn=prepare)
    status = dict(line.split(":", 1) for line in result.stdout.splitlines())
    assert int(status["SigBlk"], 16) == 1 << (signal.SIGUSR2 - 1)
    assert int(status["SigIgn"], 16) & 1 << (signal.SIGCHLD - 1)


def test_refuses_a_static_program_unless_forced(build, tfmon, launch, two_ops, tmp_path):
    static = build.file("tests/cli/static_launcher")
    assert "statically linked" in refusal_of(tfmon("run", static, cwd=tmp_path))
    assert "FIRST_0" in launch("--force", static, two_ops, "FIRST", 100_000).stderr


def test_refuses_another_architecture(tfmon, two_ops, tmp_path):
    image = bytearray(two_ops.read_bytes())
    image[18:20] = (243).to_bytes(2, sys.byteorder)  # e_machine.
    program = tmp_path / "foreign"
    program.write_bytes(image)
    program.chmod(0o755)
    assert "another architecture (64-bit RISC-V)" in refusal_of(tfmon("run", program, cwd=tmp_path))


def test_says_why_a_program_cannot_start(tfmon, tmp_path):
    def cause(program):
        return refusal_of(tfmon("run", program, cwd=tmp_path))

    script = tmp_path / "my-script"
    script.write_text("#!/no/such/shell\n")
    assert "no such program in PATH (try ./my-script)" in cause("my-script")
    assert "not executable" in cause("./my-script")
    assert "directory" in cause("./")
    script.chmod(0o755)
    assert "interpreter" in cause("./my-script")


def test_copes_with_spaces_in_the_librarys_path(tfmon, launch, library, two_ops, tmp_path):
    def copy_into(name):
        os.mkdir(tmp_path / name)
        return Path(shutil.copy(library, tmp_path / name))

    assert "FIRST_0" in launch("--library", copy_into("my tools"), two_ops, "FIRST", 100_000).stderr
    assert "':'" in refusal_of(tfmon("run", "--library", copy_into("a:b"), "true", cwd=tmp_path))
