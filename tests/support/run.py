"""Runs a program under the preload and gathers what it left."""

import contextlib
import os
import shutil
import signal
import subprocess
import tempfile
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from tests.support.build import Build


@dataclass
class Run:
    build: Build
    process: subprocess.Popen
    output: Path
    live_folder: Path
    stdout: str = ""
    stderr: str = ""

    def wait(self, timeout=120, stdin=None):
        self.stdout, self.stderr = self.process.communicate(stdin, timeout)
        return self

    @property
    def pid(self):
        return self.process.pid

    @property
    def status(self):
        """The exit status, or minus the signal's number."""
        return self.process.returncode

    @property
    def captures(self):
        return sorted(self.output.glob("*.tfmon"))

    @property
    def capture(self):
        """The capture of the process that was started, and not of its descendants."""
        own = list(self.output.glob(f"*.{self.pid}.tfmon"))
        assert len(own) == 1, f"pid {self.pid} left {self.captures}\n{self.stderr}"
        return own[0]

    @property
    def live_file(self):
        """The live file of the process that was started, which a kill leaves behind."""
        [path] = self.live_folder.glob(f"tfmon-*-{self.pid}")
        return path

    @property
    def log(self):
        return self.capture.with_suffix(".log").read_text()

    @property
    def first_screen(self):
        """The four answers and the notes of the log, on one line."""
        return " ".join(self.log.split("\nFindings")[0].split())

    @cached_property
    def report(self):
        """`tfmon report --json` of the capture, read once."""
        return self.build.report(self.capture)


class Runner:
    """Gives each run an output folder of its own, and kills what outlives it."""

    def __init__(self, build, directory):
        self.build = build
        self.directory = directory
        self._runs = []
        self._tmpfs = Path(tempfile.mkdtemp(prefix="tests-of-tfmon-", dir="/dev/shm"))
        self._tmpfs.chmod(0o755)
        self._live_folders = {}

    def live_folder_for(self, output):
        """Each output folder has its own, so that no run tidies up after an unrelated one."""
        path = self._tmpfs / str(len(self._live_folders))
        path = self._live_folders.setdefault(self.directory / (output or "."), path)
        path.mkdir(exist_ok=True)
        path.chmod(0o1777)
        return path

    def __call__(self, *argv, status=0, timeout=120, stdin=None, **options):
        """Runs to the end and checks the exit status, unless `status` is None."""
        run = self.start(*argv, **options).wait(timeout, stdin)
        assert status in (None, run.status), f"status {run.status}\n{run.stdout}\n{run.stderr}"
        return run

    def start(self, *argv, env=None, preload=None, **options):
        """Starts a program with pipes for its three streams.

        `env` adds variables, and removes those set to None. `preload` lists the libraries to
        preload instead of libtfmon.so and its isolation; [] runs the program bare.
        `options` go to Popen.
        """
        output = self.directory / f"output{len(self._runs)}"
        variables = {k: v for k, v in os.environ.items() if not k.startswith("TFMON_")}
        variables |= {"TFMON_OUTPUT": output} | (env or {})
        variables.setdefault("TFMON_LIVE", self.live_folder_for(variables["TFMON_OUTPUT"]))
        # qemu 7 loses the path of any second preload when it emulates larger pages.
        usual = [self.build.library] + [self.build.isolation] * ("QEMU_PAGESIZE" not in os.environ)
        libraries = ":".join(map(str, usual if preload is None else preload))
        if self.build.glibc and Path(argv[0]).is_relative_to(self.build.directory):
            (loader,) = self.build.glibc.glob("ld-linux*")
            argv = (loader, "--library-path", self.build.glibc, *argv)
        if self.build.emulator:
            # In the guest alone: the emulator is a native program.
            argv = (*self.build.emulator, "-E", f"LD_PRELOAD={libraries}", *argv)
        elif libraries:
            variables["LD_PRELOAD"] = libraries
        elif argv[0] == self.build.command:
            # `tfmon run` hands it on to its program.
            variables.setdefault("LD_PRELOAD", self.build.isolation)
        defaults = {
            "cwd": self.directory,
            "stdin": subprocess.PIPE,
            "stdout": subprocess.PIPE,
            "stderr": subprocess.PIPE,
            "errors": "replace",
            "start_new_session": True,
        }
        process = subprocess.Popen(
            list(map(str, argv)),
            env={k: str(v) for k, v in variables.items() if v is not None},
            **defaults | options,
        )
        run = Run(
            self.build,
            process,
            self.directory / (variables["TFMON_OUTPUT"] or "."),
            Path(variables["TFMON_LIVE"] or "/dev/shm"),
        )
        self._runs.append(run)
        return run

    def close(self):
        for run in self._runs:
            # The id of a process that was already reaped may be another's by now.
            if run.status is None:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(run.pid, signal.SIGKILL)
                run.process.wait()
        shutil.rmtree(self._tmpfs, ignore_errors=True)
