"""Where the files under test are."""

import importlib.util
import json
import os
import shlex
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
MODELS = ROOT / "tests/models"
INFER = (sys.executable, MODELS / "infer.py")


@dataclass(frozen=True)
class Build:
    directory: Path
    command: Path
    # The qemu-user command line that runs this build's programs; empty for a native build.
    emulator: tuple[str, ...] = ()
    # A folder with another glibc's loader and libraries, on which this build's programs then run.
    glibc: Path | None = None

    @classmethod
    def from_environment(cls):
        directory = ROOT / os.environ.get("TEST_BUILD", "build")
        return cls(
            directory,
            ROOT / os.environ.get("TEST_COMMAND", directory / "report/cli/tfmon"),
            tuple(shlex.split(os.environ.get("TEST_EMULATOR", ""))),
            ROOT / os.environ["TEST_GLIBC"] if os.environ.get("TEST_GLIBC") else None,
        )

    @property
    def library(self):
        return self.file("shim/libtfmon.so")

    @property
    def isolation(self):
        """Gives tfmon a clock that the test advances, and hides the cgroup."""
        return self.file("tests/hosts/libisolation.so")

    def file(self, relative):
        """A built file, such as "tests/hosts/fork_storm"."""
        path = self.directory / relative
        assert path.exists(), f"{path} is not built"
        return path

    def tfmon(self, *arguments, **options):
        """Runs the command. `options` go to subprocess.run; the status is not checked."""
        options = {"capture_output": True, "text": True, "timeout": 120, "check": False} | options
        return subprocess.run([self.command, *map(str, arguments)], **options)

    def report(self, capture):
        """What `tfmon report --json` says of a capture."""
        result = self.tfmon("report", "--json", capture)
        assert result.returncode == 0, result.stderr
        return json.loads(result.stdout)


def in_package(package: str, name: str = "") -> Path:
    return Path(importlib.util.find_spec(package).origin).parent / name


def link_to_runtime(archive: Path, wheel: Path, folder: Path, linker: str = "c++") -> Path:
    """Makes a program of a static library, and the wheel's libLiteRt.so."""
    path = folder / archive.stem.removeprefix("lib")
    inputs = [archive, wheel / "libLiteRt.so", "-pthread", f"-Wl,-rpath,{wheel}"]
    subprocess.run([linker, *inputs, "-o", path], check=True)
    return path
