"""Fixtures for the tests on a real runtime. TEST_RUNTIME_PYTHON picks one other than the pinned."""

import functools
import json
import os
import sys
from pathlib import Path

import pytest

from tests.support import in_package


@pytest.fixture(scope="session")
def wheel():
    """The folder of the pinned ai-edge-litert."""
    return in_package("ai_edge_litert")


@pytest.fixture(scope="session")
def start(shared_run):
    """`start("module.function", argument=...)` starts one of programs/ under the preload."""
    python = os.environ.get("TEST_RUNTIME_PYTHON", sys.executable)

    def start_program(name, env=None, preload=None, **arguments):
        command = [python, Path(__file__).parent / "programs/main.py", name]
        # NumPy's pool of threads would make peaks inexact, and forks slow.
        env = {"OPENBLAS_NUM_THREADS": 1} | (env or {})
        return shared_run.start(
            *command, json.dumps(arguments, default=str), env=env, preload=preload
        )

    return start_program


@pytest.fixture(scope="session")
def program(start):
    """Like `start`, but runs to the end. What the function returned is the Run's `result`."""

    def run_program(name, **arguments):
        run = start(name, **arguments).wait(timeout=400)
        assert run.status == 0, run.stderr
        run.result = json.loads(run.stdout or "null")
        return run

    return run_program


@pytest.fixture(scope="session")
def loop(program, model):
    """`loop(model_name, ...)` runs a clean inference loop, once for all the tests that read it."""
    return functools.cache(
        lambda name, **options: program("loops.loop", model=model(name), **options)
    )
