"""Fixtures for every end-to-end test."""

import functools
import subprocess
import sys
from contextlib import closing

import pytest

from tests.replay.playing import Player
from tests.support import MODELS, Build, Runner


@pytest.fixture(scope="session")
def build():
    return Build.from_environment()


@pytest.fixture(scope="session")
def library(build):
    return build.library


@pytest.fixture(scope="session")
def tfmon(build):
    """`tfmon("report", capture)` runs the command and gives a CompletedProcess."""
    return build.tfmon


@pytest.fixture
def run(build, tmp_path):
    """`run(program, ...)` and `run.start(program, ...)` run under the preload and give a Run."""
    with closing(Runner(build, tmp_path)) as runner:
        yield runner


@pytest.fixture(scope="session")
def shared_run(build, tmp_path_factory):
    """`run` for fixtures that several tests share."""
    with closing(Runner(build, tmp_path_factory.mktemp("shared"))) as runner:
        yield runner


@pytest.fixture
def play(run):
    """`play(script)` makes the calls of a script (see replay/script.py) under the preload."""
    return Player(run)


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    """`model(name, size)` gives the path of a sample model, or of one from make_model.py."""

    @functools.cache
    def make(name, size=0):
        path = MODELS / f"{name}.tflite"
        if not path.exists():
            path = tmp_path_factory.mktemp("model") / path.name
            command = [sys.executable, MODELS / "make_model.py", name, path, f"--size={size}"]
            subprocess.run(command, check=True)
        return str(path)

    return make


def pytest_collection_modifyitems(config, items):
    """Under an emulator, keeps only the tests that it can run."""
    if Build.from_environment().emulator:
        native = [item for item in items if item.get_closest_marker("native")]
        config.hook.pytest_deselected(items=native)
        items[:] = [item for item in items if item not in native]
