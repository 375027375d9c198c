"""tfmon makes only the system calls that the manual lists, and copes when one of them fails."""

import re
import subprocess
import sys

import pytest

from tests.replay.model import Model
from tests.replay.playing import assert_matches, note_keys
from tests.replay.script import load_recording
from tests.support import INFER, ROOT
from tests.support.system_calls import allowed_by_systemd, listed_in_manual

pytestmark = pytest.mark.native

SCRIPT = load_recording("dynamic_where") + "; malloc 9999 5000000; figures"
SETTINGS = {"TFMON_STACKS": 0, "TFMON_FORMAT": "table,csv,json", "TFMON_BUFFER_FULL": "grow"}
SETTINGS |= {"TFMON_BUFFER_EVENTS": 16, "TFMON_EVENT_MIN_BYTES": 0}
# A host with threads makes these in one run and not in the next. Their stacks would tell whose they
# are, but the `strace -k` of Debian 13 crashes on the wheels' libraries.
WAITS = {"clock_nanosleep", "nanosleep", "sched_yield"}


def calls_made(run, *command, preload, env=None):
    trace = run.directory / "trace"
    strace = ["strace", "-f", "-qq", "-o", trace, "-E", f"LD_PRELOAD={preload}"]
    run(*strace, *command, preload=[], env=env)
    return set(re.findall(r"^\d+ +(\w+)\(", trace.read_text(), re.MULTILINE))


def sandboxed(run, action, calls, *command, **options):
    sandbox = [run.build.file("tests/hosts/with_calls"), action, ",".join(calls)]
    return run(*sandbox, "env", f"LD_PRELOAD={run.build.library}", *command, preload=[], **options)


def test_systemds_usual_sandbox_allows_every_listed_call():
    allowed = allowed_by_systemd() - allowed_by_systemd("@privileged")
    assert "mincore" not in allowed and len(listed_in_manual()) > 20
    assert listed_in_manual() <= allowed - allowed_by_systemd("@resources")


@pytest.mark.parametrize("env", [{}, SETTINGS], ids=["default", "everything"])
@pytest.mark.parametrize(
    "host", ["player", "fork_threads", "dlclose_reload", "spawn_exec", "model"]
)
def test_no_other_call_is_made(run, play, library, model, host, env):
    if host == "player":
        command = play.command(SCRIPT)
    elif host == "model":
        command = (*INFER, model("while_growing"), "--invokes=2", "--threads=2")
    else:
        command = [run.build.file(f"tests/hosts/programs/{host}")]
    added = calls_made(run, *command, preload=library, env=env)
    added -= calls_made(run, *command, preload="")
    if host in ("fork_threads", "model"):
        added -= WAITS
    assert added and added <= listed_in_manual()


def test_pythons_frames_are_copied_once_for_each_invoke(run, model):
    """An invoke of this model allocates hundreds of blocks, on dozens of stacks."""
    program = f"""if True:
        import os
        from tests.models import infer
        interpreter = infer.load({model("while_growing")!r}, builtin=True)
        for mark in "WARM", "BEGIN", "END":
            os.access(mark, os.F_OK)
            for _ in range(100):
                interpreter.invoke()"""
    trace = run.directory / "pipes"
    # The unwinder copies a rule again if its cache has lost it, which depends on the addresses.
    strace = ["setarch", "-R", "strace", "-qq", "-e", "trace=pipe2,%file", "-o", trace]
    strace += ["-E", f"LD_PRELOAD={run.build.library}:{run.build.isolation}"]
    env = {"TFMON_STACKS": 0, "PYTHONPATH": ROOT}
    run(*strace, sys.executable, "-c", program, preload=[], env=env)
    steady = trace.read_text().partition('"BEGIN"')[2].partition('"END"')[0]
    # The runtime has released the GIL, so no frame may be read directly.
    assert 100 <= steady.count("pipe2(") < 2 * 100


def test_the_library_imports_no_way_to_sleep_or_yield(library):
    imports = subprocess.check_output(["nm", "--dynamic", "--undefined-only", library], text=True)
    assert " getpid@" in imports
    assert not re.findall(r"\w*(?:sleep|yield)\w*", imports)


def test_the_breakdown_is_the_same_in_the_sandbox(run, model):
    command = (*INFER, model("mobilenet_v2"), "--invokes=2")
    inside, outside = sandboxed(run, "kill", allowed_by_systemd(), *command), run(*command)
    assert inside.stdout == outside.stdout and not note_keys(inside.report)
    for part in ("model_mappings", "delegate_setup", "delegate_workspace", "arenas"):
        expected = outside.report["breakdown"]["parts"][part]
        assert inside.report["breakdown"]["parts"][part] == pytest.approx(expected, rel=0.02)


def test_any_call_of_tfmons_may_fail(run, play):
    """Each that the program itself can do without."""
    command = play.command(SCRIPT)
    needed = calls_made(run, "env", *command, preload="")
    spared = calls_made(run, *command, preload=run.build.library) - needed
    assert len(spared) > 10
    for call in sorted(spared):
        result = sandboxed(run, "fail", allowed_by_systemd() - {call}, *command)
        if result.captures:
            assert_matches(run.build.report(result.captures[0]), Model(SCRIPT))
        else:
            assert "warning" in result.stderr, call
