"""Captures of the real runtime, shared by the tests of each format."""

from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.export.samples import HOSTILE, INVOKES
from tests.support import INFER, MODELS


@dataclass
class Export:
    path: Path
    messages: str


@pytest.fixture
def export(tfmon, tmp_path):
    """`export(run, "pprof", *flags)` gives the file or folder, and what the command said."""

    def run_export(run, to, *flags):
        path = tmp_path / f"export{len(list(tmp_path.glob('export*')))}.{to}"
        result = tfmon("export", "--to", to, "-o", path, *flags, run.capture)
        assert result.returncode == 0, result.stderr
        return Export(path, result.stderr)

    return run_export


@pytest.fixture(scope="session")
def infer(shared_run):
    """Runs a model, by default with a buffer that loses nothing."""

    def run_model(model, *flags, invokes=INVOKES, **settings):
        argv = [*INFER, model, "--invokes", invokes, *flags]
        return shared_run(*argv, env={"TFMON_BUFFER_FULL": "grow"} | settings)

    return run_model


@pytest.fixture(scope="session")
def dynamic(infer):
    """Uses all three allocators."""
    return infer(MODELS / "dynamic_where.tflite", "--builtin")


@pytest.fixture(scope="session")
def looping(infer):
    """Has three subgraphs, 20 turns of a WHILE in each invoke, and an event for everything."""
    return infer(MODELS / "while_growing.tflite", "--builtin", TFMON_EVENT_MIN_BYTES=0)


@pytest.fixture(scope="session")
def wrapped(infer):
    """`dynamic`, with only the last few invokes left in the buffer."""
    settings = {"TFMON_BUFFER_FULL": "overwrite", "TFMON_BUFFER_EVENTS": 2048}
    # No op is then so brief that its calls are sampled.
    settings["TEST_CLOCK_STEP"] = 10_000
    return infer(MODELS / "dynamic_where.tflite", "--builtin", invokes=400, **settings)


@pytest.fixture(scope="session")
def hostile(infer, model):
    """The subgraph and a dynamic tensor have hostile names."""
    return infer(model("hostile"), "--builtin")


@pytest.fixture(scope="session")
def labelled(infer):
    return infer(MODELS / "dynamic_where.tflite", "--builtin", TFMON_LABEL="../shop")


@pytest.fixture(scope="session")
def known_blocks(shared_run, build):
    def run_program(*arguments, status=0, **settings):
        program = build.file("tests/export/known_blocks")
        return shared_run(program, *arguments, status=status, env=settings)

    return run_program


@pytest.fixture(scope="session")
def hostile_scope(known_blocks):
    """The name is a scope's, and so is in the command line too."""
    return known_blocks(HOSTILE)
