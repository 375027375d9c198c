"""How each tool is put on a workload, and how its own output shows that it was watching."""

import ctypes.util
import json
import re
import shutil
import subprocess
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from tests.bench.driver.workloads import Workload


class BenchError(Exception):
    """A run gave no figure that can be trusted."""


@dataclass(frozen=True)
class Finished:
    workload: Workload
    count: int
    directory: Path  # Where it ran, and left its files.
    stderr: str

    def newest(self, pattern: str) -> Path:
        files = sorted(self.directory.glob(pattern), key=lambda path: path.stat().st_mtime_ns)
        if not files:
            raise BenchError(f"wrote no {pattern}")
        return files[-1]

    def expect_blocks(self, pattern: str, text: str) -> None:
        """`pattern` finds the tool's counts of allocations in `text`."""
        seen = sum(int(count) for count in re.findall(pattern, text))
        least = max(1, self.count * self.workload.blocks_per_unit)
        if seen < least:
            raise BenchError(f"saw {seen:,} of at least {least:,} allocations")


@cache
def library(name: str) -> str | None:
    return ctypes.util.find_library(name)


def first_line(path: Path, containing: str) -> str:
    with path.open(errors="replace") as lines:
        return next((line for line in lines if containing in line), "")


class Tool:
    name = "bare"
    mark = ""  # Of the note that says how its work differs from tfmon's.

    def __init__(self, build: Path) -> None:
        self.build = build

    def missing(self, workload: Workload) -> str | None:
        """Why the tool cannot be put on this workload."""
        return None

    def environment(self, workload: Workload) -> dict[str, str]:
        if workload.bare_allocator is None:
            return {}
        if library(workload.bare_allocator) is None:
            raise BenchError(f"{workload.bare_allocator} is not installed")
        return {"LD_PRELOAD": str(library(workload.bare_allocator))}

    def command(self, workload: Workload) -> list[str]:
        return list(workload.argv)

    def verify(self, run: Finished) -> None:
        """Raises BenchError unless the tool did its work."""


class Forward(Tool):
    name = "forward"

    def environment(self, workload: Workload) -> dict[str, str]:
        return {"LD_PRELOAD": str(self.build / "tests/bench/libforward.so")}

    def verify(self, run: Finished) -> None:
        # It records nothing, so only the loader can tell.
        if "cannot be preloaded" in run.stderr:
            raise BenchError("was not loaded")


class Tfmon(Tool):
    name = "tfmon"

    def environment(self, workload: Workload) -> dict[str, str]:
        return {"LD_PRELOAD": str(self.build / "shim/libtfmon.so")} | workload.settings

    def command(self, workload: Workload) -> list[str]:
        return [*workload.argv, *workload.tfmon_arguments]

    def verify(self, run: Finished) -> None:
        capture = run.newest("*.tfmon")
        command = [str(self.build / "report/cli/tfmon"), "report", "--json", str(capture)]
        report = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
        settings = run.workload.settings
        allocations = report["total"]["allocations"]
        if "TFMON_START_PAUSED" in settings:
            if allocations:
                raise BenchError(f"counted {allocations:,} allocations while paused")
            return
        run.expect_blocks(r"\d+", str(allocations))
        if run.workload.runs_ops and not any(op["calls"] for op in report["ops"]):
            raise BenchError("saw no ops")
        if "TFMON_ALLOCATOR" in settings and "mimalloc" not in report["host_allocator"]:
            raise BenchError("did not use mimalloc")
        if "TFMON_STACKS" in settings and not report["call_sites"]:
            raise BenchError("took no stacks")


class PreloadedPeer(Tool):
    library_name: str
    settings: tuple[tuple[str, str], ...] = ()

    def missing(self, workload: Workload) -> str | None:
        return None if library(self.library_name) else "not installed"

    def environment(self, workload: Workload) -> dict[str, str]:
        return {"LD_PRELOAD": str(library(self.library_name))} | dict(self.settings)


class Memusage(PreloadedPeer):
    name = library_name = "memusage"

    def verify(self, run: Finished) -> None:
        run.expect_blocks(r"alloc\|(?:\x1b\[[\d;]*m)? *(\d+)", run.stderr)


class Gperftools(PreloadedPeer):
    name = "gperftools"
    library_name = "tcmalloc"
    mark = "†"
    # Only the profile at exit: the periodic ones would add to its time.
    settings = (
        ("HEAPPROFILE", "profile"),
        ("HEAP_PROFILE_ALLOCATION_INTERVAL", "0"),
        ("HEAP_PROFILE_INUSE_INTERVAL", "0"),
    )

    def verify(self, run: Finished) -> None:
        run.expect_blocks(r"\[ *(\d+):", first_line(run.newest("profile.*.heap"), "heap profile:"))


class Jemalloc(PreloadedPeer):
    name = library_name = "jemalloc"
    mark = "‡"
    settings = (("MALLOC_CONF", "prof:true,prof_final:true"),)

    def verify(self, run: Finished) -> None:
        # A sample may well hold no block.
        run.newest("jeprof.*.heap")


class Heaptrack(Tool):
    name = "heaptrack"
    mark = "†"

    def missing(self, workload: Workload) -> str | None:
        return None if shutil.which("heaptrack") else "not installed"

    def command(self, workload: Workload) -> list[str]:
        return ["heaptrack", "--output", "profile", *workload.argv]

    def verify(self, run: Finished) -> None:
        run.expect_blocks(r"\tallocations:\s*(\d+)", run.stderr)


@cache
def has_memray(python: str) -> bool:
    return not subprocess.run([python, "-c", "import memray"], capture_output=True).returncode


class Memray(Tool):
    name = "memray"
    mark = "†"

    def missing(self, workload: Workload) -> str | None:
        if not workload.is_python:
            return "–"
        return None if has_memray(workload.argv[0]) else "not installed"

    def command(self, workload: Workload) -> list[str]:
        python, *arguments = workload.argv
        return [python, "-m", "memray", "run", "--quiet", "--output", "profile.bin", *arguments]

    def verify(self, run: Finished) -> None:
        code = (
            "import memray, sys; print(memray.FileReader(sys.argv[1]).metadata.total_allocations)"
        )
        command = [run.workload.argv[0], "-c", code, str(run.newest("profile.bin"))]
        run.expect_blocks(r"\d+", subprocess.check_output(command, text=True))


TOOLS = (Tool, Forward, Tfmon, Memusage, Jemalloc, Heaptrack, Gperftools, Memray)
