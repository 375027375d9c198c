"""`python(...)` runs one under the preload, with the build's module."""

import sys
import textwrap

import pytest

from tests.support import MODELS


@pytest.fixture
def python(build, run):
    def run_python(*arguments, env=None, **options):
        env = {"PYTHONPATH": f"{build.file('report/python')}:{MODELS}"} | (env or {})
        return run(sys.executable, *arguments, env=env, **options)

    return run_python


@pytest.fixture
def write(tmp_path):
    """`write(name, text)` makes a file in the runs' folder."""

    def write_file(name, text):
        (tmp_path / name).write_text(textwrap.dedent(text).lstrip("\n"))
        return tmp_path / name

    return write_file
