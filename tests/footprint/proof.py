"""`python -m tests.footprint.proof FILES -- COMMAND...`: tries a program's figures on a real limit.

It runs the command under `tfmon run`, and then bare in three new cgroups: with no limit, at 0.85 of
the footprint, and at 1.15 of the working set plus the code. FILES is a pattern for the program's
models and libraries, which are first dropped from the page cache so that the cgroup pays for them.
It needs the right to make a memory cgroup.
"""

import contextlib
import glob
import json
import os
import resource
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.support import Build
from tests.support.cgroups import make_cgroup


def figures_of(command):
    """The run's footprint and working set, and the most code that one of its processes had."""
    build = Build.from_environment()
    with tempfile.TemporaryDirectory() as folder:
        build.tfmon(
            "run",
            "--library",
            build.library,
            "-o",
            folder,
            "--",
            *command,
            timeout=None,
            check=True,
        )
        reports = json.loads(build.tfmon("report", "--json", folder).stdout)
    [lead] = [report for report in reports if report["workers"]] or reports
    code = max(
        report["breakdown"].get("parts", {}).get("code_and_libraries", 0) for report in reports
    )
    return [lead[f"run_{key}"] or lead[key] for key in ("footprint_bytes", "working_set_bytes")] + [
        code
    ]


def drop_from_cache(pattern):
    for path in filter(os.path.isfile, glob.glob(pattern, recursive=True)):
        with open(path, "rb") as file:
            os.fsync(file)
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def counter_in(folder, name):
    lines = [
        line
        for file in ("memory.stat", "memory.events", "memory.oom_control")
        if (folder / file).exists()
        for line in (folder / file).read_text().splitlines()
    ]
    return next(int(line.split()[1]) for line in lines if line.startswith(name + " "))


def run_within(limit_bytes, files, command):
    """Gives whether the kernel killed a process, the CPU time, and the bytes read from the disk."""
    drop_from_cache(files)
    folder = make_cgroup("proof", int(limit_bytes))
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    enter = ["sh", "-c", f'echo $$ >{folder}/cgroup.procs; exec "$@"', "-"]
    with subprocess.Popen(
        [*enter, *command], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as process:
        # A server would replace a worker that was killed, for ever.
        while process.poll() is None and counter_in(folder, "oom_kill") == 0:
            time.sleep(0.1)
        was_killed = counter_in(folder, "oom_kill") != 0
        while left := Path(folder, "cgroup.procs").read_text().split():
            for pid in left:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(int(pid), signal.SIGKILL)
            process.wait()
    folder.rmdir()
    assert was_killed or process.returncode == 0
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    seconds = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    return was_killed, seconds, (after.ru_inblock - before.ru_inblock) * 512


def main(files, _dashes, *command):
    footprint, working_set, code = figures = figures_of(command)
    print("Footprint, working set and code:", *(f"{figure / 1e6:.1f} MB" for figure in figures))
    for title, limit in [
        ("None", 1 << 50),
        ("Low", 0.85 * footprint),
        ("High", 1.15 * working_set + code),
    ]:
        was_killed, seconds, read = run_within(limit, files, command)
        result = "killed" if was_killed else f"{seconds:.2f} s of CPU, {read / 1e6:.0f} MB read"
        print(f"  {title} limit: {result}")


if __name__ == "__main__":
    main(*sys.argv[1:])
