"""Fixtures for every end-to-end test."""

import functools
import subprocess
import sys
from contextlib import closing

import pytest

from tests.replay.playing import Player
from tests.support import MODELS, ROOT, Build, Runner
from tests.support.cgroups import make_cgroup
from tests.tiers import TIERS, tier_of_file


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


@pytest.fixture
def cgroup_of():
    """`cgroup_of(limit_bytes)` gives the folder of a new memory cgroup."""
    folders = []

    def make(limit_bytes):
        folder = make_cgroup(len(folders), limit_bytes)
        if folder is None:
            pytest.skip("no memory cgroup can be made here")
        folders.append(folder)
        return folder

    yield make
    for folder in folders:
        folder.rmdir()


def pytest_addoption(parser):
    parser.addoption("--tier", choices=TIERS, help="only the tests that this tier adds")


def pytest_ignore_collect(collection_path, config):
    """The quick tier lacks the packages that the others' files import."""
    if config.getoption("tier") != "quick" or not collection_path.is_relative_to(ROOT / "tests"):
        return None
    files = [*collection_path.rglob("test_*.py")] if collection_path.is_dir() else [collection_path]
    return all(tier_of_file(file.relative_to(ROOT / "tests")) != "quick" for file in files) or None


def tier_of(item):
    is_privileged = item.get_closest_marker("privileged")
    return "ci" if is_privileged else tier_of_file(item.path.relative_to(ROOT / "tests"))


def pytest_collection_modifyitems(config, items):
    """Keeps the chosen tier's tests, and under an emulator only those that it can run."""
    tier, emulator = config.getoption("tier"), Build.from_environment().emulator
    kept, dropped = [], []
    for item in items:
        can_run = not (emulator and item.get_closest_marker("native"))
        (kept if can_run and tier in (None, tier_of(item)) else dropped).append(item)
    config.hook.pytest_deselected(items=dropped)
    items[:] = kept
