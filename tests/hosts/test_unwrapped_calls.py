"""What glibc or the kernel does out of sight of the plain wrappers still reads right."""

import os
import sys
import time
from pathlib import Path

import pytest

from tests.replay.playing import rows_of


@pytest.fixture
def endings(build):
    return build.file("tests/hosts/endings")


def test_the_parent_of_a_daemon_has_exited(run, endings):
    result = run(endings, "daemon")
    assert result.stdout == "1\n"
    assert (result.report["ended"], result.report["exit_status"]) == ("exit", 0)


@pytest.mark.native
def test_execveat_is_an_exec(run, endings):
    result = run(endings, "execveat")
    assert result.stdout == "execveat\n"
    assert run.build.report(result.output / f"endings.{result.pid}.tfmon")["ended_by"] == "exec"


@pytest.mark.native
def test_a_spawned_helper_whose_parent_has_gone_leaves_no_file(run, endings, tmp_path):
    os.mkfifo(tmp_path / "gate")
    # In this test's session and group, the orphan looks like a program that a user started.
    result = run.start(endings, "spawn", tmp_path / "gate", start_new_session=False)
    while not any(path.read_text() for path in Path(f"/proc/{result.pid}").glob("task/*/children")):
        time.sleep(0.001)
    print(file=result.process.stdin, flush=True)
    result.process.wait()
    (tmp_path / "gate").write_text("")
    assert result.wait().stdout == Path("/proc/self/timerslack_ns").read_text()
    assert result.captures == [result.capture]


@pytest.mark.native
@pytest.mark.privileged
@pytest.mark.parametrize("groups", [1, 90, 115, 130, 4096])
def test_the_highest_rss_is_found_after_any_number_of_groups(run, endings, groups):
    report = run(endings, "groups", groups).report
    assert report["highest_rss_is_exact"] and 100e6 < report["highest_rss_bytes"] < 110e6


def test_a_failed_op_is_not_charged_the_programs_blocks(run):
    report = run(run.build.file("tests/hosts/failed_op")).report
    held = {row["label"]: row["live_bytes"] for row in rows_of(report).values()}
    assert (held["GATHER_1"], report["invokes"]) == (3 * 700, 3)


@pytest.mark.native
def test_glibcs_own_functions_take_mimallocs_blocks(run):
    program = """if True:
        from ctypes import CDLL, c_void_p, string_at
        libc = CDLL("libc.so.6")
        libc.strdup.restype = libc.realloc.restype = c_void_p
        block = c_void_p(libc.realloc(c_void_p(libc.strdup(b"kept")), 5000))
        print(string_at(block), libc.malloc_usable_size(block) >= 5000)
        libc.free(block)"""
    result = run(sys.executable, "-c", program, env={"TFMON_ALLOCATOR": "mimalloc"})
    assert (result.stdout, result.report["host_allocator"]) == ("b'kept' True\n", "mimalloc")
