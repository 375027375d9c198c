"""Ordinary programs that heap profilers break must run on, and be counted."""

import re
import struct
from pathlib import Path

import pytest

from tests.replay.playing import counts, note_keys

NAMES = sorted(path.stem for path in (Path(__file__).parent / "programs").glob("*.c*"))
NOT_UNDER_QEMU = {
    "address_limit",  # These three execute a program.
    "chdir_away",
    "spawn_exec",
    "errno_kept",  # Under qemu 10 it fails without a preload too.
    "last_thread_exits",  # qemu 10 itself crashes.
}
PROGRAMS = [pytest.param(n, marks=[pytest.mark.native] * (n in NOT_UNDER_QEMU)) for n in NAMES]
MODES = [
    pytest.param({}, id="default"),
    pytest.param({"TFMON_STACKS": 0}, id="stacks"),
    pytest.param({"TFMON_ALLOCATOR": "mimalloc"}, id="mimalloc", marks=pytest.mark.native),
]

# No second run repeats these: they allocate for as long as something else takes, or free some
# blocks behind any preload's back. But they leave next to nothing live.
UNREPEATABLE = {"address_limit", "dlopen_deepbind", "exit_while_busy", "phdr_callback"}
UNREPEATABLE |= {"fork_handlers", "fork_in_handler", "fork_threads"}
# For threads and dlopen the loader allocates by what is loaded already, which a preload changes.
USE_THE_LOADER = {"cancellation", "cxx_plugin", "dlclose_reload", "dlerror_kept", "dlopen_runpath"}
USE_THE_LOADER |= {"errno_kept", "last_thread_exits", "small_stacks", "tls_destructors"}
USE_THE_LOADER |= {"late_alloc", "static_tls"}


def run_program(run, name, **options):
    result = run(run.build.file(f"tests/hosts/programs/{name}"), timeout=60, **options)
    assert result.stdout == "ok\n", result.stderr
    return result


def witnessed(run, name):
    """Allocations, frees and bytes by a preload that does nothing but count."""
    # libtfmon.so brings libm, which the loader then need not load for a plugin.
    preload = [run.build.file("tests/hosts/libwitness.so"), "libm.so.6"]
    result = run_program(run, name, preload=preload)
    return struct.unpack("3Q", (run.directory / f"witness.{result.pid}").read_bytes())


@pytest.mark.parametrize("env", MODES)
@pytest.mark.parametrize("name", PROGRAMS)
def test_program(run, name, env):
    result = run_program(run, name, env=env)
    assert all(line.startswith(("tfmon: ", "qemu: ")) for line in result.stderr.splitlines())
    assert all(f".{result.pid}" in path.name for path in result.output.iterdir())
    report = run.build.report(max(result.captures, key=lambda path: len(path.name)))
    assert not report["partial"]
    if name == "own_malloc":
        assert "malloc_unseen" in note_keys(report)
        assert report["allocators"]["heap"]["allocations"] is None
        return

    allocations, frees, allocated_bytes, _ = counts(report["total"])
    # Where the blocks lie decides how soon the limit refuses the map a page.
    if name == "address_limit" and not report["counts_are_whole"]:
        assert "block_map_full" in note_keys(report)
        assert 0 < frees <= allocations <= frees + 10
        return
    if name in UNREPEATABLE:
        assert 250 < frees <= allocations <= frees + 10
        return
    expected = witnessed(run, name)
    if name in USE_THE_LOADER:
        assert frees == expected[1]
        assert abs(allocations - expected[0]) <= 5 and abs(allocated_bytes - expected[2]) < 4096
    else:
        assert (allocations, frees, allocated_bytes) == expected


@pytest.mark.native
@pytest.mark.parametrize("name", NAMES)
def test_program_as_a_descendant(run, name):
    assert run_program(run, name, env={"TFMON_RUN": "1.1"}).stderr == ""


@pytest.mark.native
@pytest.mark.parametrize("name", ["early_alloc", "late_alloc", "jit_frames", "signals_kept"])
def test_totals_equal_valgrinds(run, name):
    program = run.build.file(f"tests/hosts/programs/{name}")
    options = ["--run-libc-freeres=no", "--run-cxx-freeres=no", "--undef-value-errors=no"]
    summary = run("valgrind", *options, program, preload=[]).stderr.replace(",", "")
    usage = re.search(r"(\d+) allocs (\d+) frees (\d+) bytes allocated", summary)
    in_use = re.search(r"in use at exit: (\d+) bytes", summary)
    expected = tuple(map(int, usage.groups() + in_use.groups()))
    assert counts(run_program(run, name).report["total"]) == expected
