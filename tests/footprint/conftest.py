"""Runs the programs of footprints.py under `tfmon run`."""

import json
import sys

import pytest

from tests.runtime.reports import one
from tests.support import ROOT


@pytest.fixture
def command_of(model):
    def command_of(program, name="dense", size=1, **arguments):
        arguments = json.dumps({"model": model(name, size), **arguments}, default=str)
        return [
            sys.executable,
            ROOT / "tests/runtime/programs/main.py",
            f"footprints.{program}",
            arguments,
        ]

    return command_of


@pytest.fixture
def bare(run, command_of):
    """Gives what a program returns with no preload."""
    env = {"OPENBLAS_NUM_THREADS": 1}
    return lambda *program, **arguments: json.loads(
        run(*command_of(*program, **arguments), preload=[], env=env).stdout
    )


@pytest.fixture
def launch_command(run, build):
    """The Run gets `reports`, and `lead`, which has the run's figures."""

    def launch_command(*command, status=0, **env):
        start = (build.command, "run", "--force", "--library", build.library, "--")
        result = run(
            *start, *command, status=status, preload=[], env={"OPENBLAS_NUM_THREADS": 1, **env}
        )
        result.reports = json.loads(build.tfmon("report", "--json", result.output).stdout)
        result.lead = one([r for r in result.reports if r["workers"]] or result.reports)
        return result

    return launch_command


@pytest.fixture
def launch(launch_command, command_of):
    """What the program returned is the Run's `result`."""

    def launch(program, **arguments):
        result = launch_command(*command_of(program, **arguments))
        result.result = json.loads(result.stdout)
        return result

    return launch
