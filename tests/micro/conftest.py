"""Fixtures for the tests on TFLite Micro's wheel."""

import platform
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import MODELS

HERE = Path(__file__).parent


@pytest.fixture(scope="session")
def micro_model(tmp_path_factory):
    """`micro_model(name)` gives the path of a model of models.py, or of a sample model."""
    folder = tmp_path_factory.mktemp("micro")
    subprocess.run([sys.executable, HERE / "models.py", folder], check=True)
    return lambda name: next(
        path for place in (folder, MODELS) if (path := place / f"{name}.tflite").exists()
    )


@pytest.fixture(scope="session")
def host():
    """The start of host.py's command line."""
    if platform.machine() != "x86_64":
        pytest.skip("TFLite Micro has a wheel only for x86-64")
    return (sys.executable, HERE / "host.py")
