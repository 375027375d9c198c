"""Python's frames in stacks. TEST_PYTHON names the interpreter, which needs no package."""

import json
import os
import re
import sys
from pathlib import Path

import pytest

PYTHON = os.environ.get("TEST_PYTHON", sys.executable)
PROGRAMS = Path(__file__).parent / "programs"
MOST_FRAMES = 64


@pytest.fixture(scope="module")
def stacks(shared_run):
    result = shared_run(PYTHON, PROGRAMS / "stacks.py", env={"TFMON_STACKS": 3_000_000})
    found = {site["allocated_bytes"]: site["frames"] for site in result.report["call_sites"]}
    return {int(size): stack for size, stack in json.loads(result.stdout).items()}, found


def only_pythons(frames):
    return [frame for frame in frames if re.search(r"((\.py|>):\d+|\(__init__(:\d+)?)\)$", frame)]


def test_each_stack_is_the_one_that_python_gives(stacks):
    expected, found = stacks
    assert len(expected) == 16
    assert {size: only_pythons(found[size]) for size in expected} == {
        size: stack[:MOST_FRAMES] for size, stack in expected.items()
    }


def test_native_frames_stand_between_a_callback_and_its_caller(stacks):
    expected, found = stacks
    frames = found[3_000_041]
    callback, caller = map(frames.index, expected[3_000_041])
    assert any("qsort" in frame for frame in frames[callback:caller])
    assert not any("_PyEval_EvalFrame" in frame for frame in frames)


def test_an_exit_under_allocating_daemon_threads_is_unharmed(run):
    for _ in range(5):
        assert run(PYTHON, PROGRAMS / "daemons.py", env={"TFMON_STACKS": 16_000}).status == 0


def test_a_thread_whose_state_another_has_deleted(run):
    plugin = run.build.file("tests/python/libdeleted_thread_state.so")
    program = f"import ctypes; ctypes.PyDLL('{plugin}').AllocateAfterDeletion()"
    sites = run(PYTHON, "-c", program, env={"TFMON_STACKS": 7_000_000}).report["call_sites"]
    assert [(site["allocated_bytes"], only_pythons(site["frames"])) for site in sites] == [
        (7_000_001, [])
    ]
