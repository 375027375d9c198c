"""`app(text, ...)` runs a Python program on the real runtime, at default settings."""

import functools
import subprocess
import textwrap
from pathlib import Path

import pytest

from tests.python.conftest import python, write

__all__ = ["python", "write"]

PROGRAMS = Path(__file__).parent / "programs"
# It takes four lines, so that a test's own text starts at line 5.
PREAMBLE = """\
import ctypes, os, sys, infer, numpy as np
libc = ctypes.CDLL(None)
interpreter = infer.load(sys.argv[1])
invoke = interpreter.invoke
"""


@pytest.fixture
def script(write):
    return lambda text, name="app.py": write(name, PREAMBLE + textwrap.dedent(text).lstrip("\n"))


@pytest.fixture
def app(python, script, model):
    def run_app(text, *arguments, name="app.py", env=None, **options):
        env = {"OPENBLAS_NUM_THREADS": 1} | (env or {})
        return python(script(text, name), model("chain", 2), *arguments, env=env, **options)

    return run_app


@pytest.fixture(scope="session")
def compiled(tmp_path_factory):
    """`compiled(source, name, flags...)` builds a file of programs/ with debug information."""

    @functools.cache
    def build_file(source, name, *flags):
        path = tmp_path_factory.mktemp("compiled") / name
        command = ["c++", "-g", "-fno-builtin", PROGRAMS / source, "-o", path, *flags]
        subprocess.run(command, check=True)
        return path

    return build_file
