"""Runs the programs of endings.py under `tfmon run`."""

import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.runtime.reports import one
from tests.support import ROOT

pytest.register_assert_rewrite("tests.advice.hosts", "tests.advice.pasting")


@dataclass
class Launch:
    output: Path
    status: int
    stdout: str
    summary: str
    reports: list

    @property
    def report(self):
        return one(self.reports, attached="kernels")


@pytest.fixture
def launch(build, model, tmp_path):
    """With `is_parent=False` it is only preloaded. `cgroup` is one for it alone."""

    def launch(program, is_parent=True, cgroup=None, name="dense", size=2, **arguments):
        output = tmp_path / "results"
        arguments = json.dumps({"model": model(name, size), **arguments})
        command = [
            sys.executable,
            ROOT / "tests/runtime/programs/main.py",
            f"endings.{program}",
            arguments,
        ]
        if is_parent:
            start = ["env", f"LD_PRELOAD={build.isolation}", build.command, "run"]
            start += ["--library", build.library, "-o", output, "--"]
        else:
            start = [
                "env",
                f"LD_PRELOAD={build.library}:{build.isolation}",
                f"TFMON_OUTPUT={output}",
            ]
        env = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
        if cgroup:
            env["TEST_SEES_CGROUP"] = "1"
            start += ["sh", "-c", f'echo $$ >{cgroup}/cgroup.procs; exec "$@"', "-"]
        result = subprocess.run(
            [*start, *command], env=env, capture_output=True, text=True, check=False
        )
        reports = json.loads(build.tfmon("report", "--json", output).stdout)
        return Launch(
            output, result.returncode, result.stdout, " ".join(result.stderr.split()), reports
        )

    return launch
