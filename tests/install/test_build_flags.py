"""The flags that Meson or a distribution adds do not bring assertions into the library."""

import json
import os
from pathlib import Path

import pytest

from tests.install.tools import assertion_handlers, output_of
from tests.support import ROOT

# Between them, these index arrays, format with fmt and fill buffers through glibc.
SOURCES = ["storage.cc", "messages.cc"]


@pytest.mark.parametrize(
    "flags",
    [
        pytest.param("-D_GLIBCXX_ASSERTIONS=1 -D_FORTIFY_SOURCE=2", id="debian"),
        pytest.param(
            "-Wp,-D_GLIBCXX_ASSERTIONS -Wp,-U_FORTIFY_SOURCE,-D_FORTIFY_SOURCE=3", id="rpm"
        ),
    ],
)
def test_hardening_flags_add_no_assertions(tmp_path, flags):
    environment = os.environ | {"CXXFLAGS": flags}
    options = ["-Dcommand=disabled", "-Dunity=off"]
    output_of("meson", "setup", tmp_path, ROOT, *options, env=environment)
    commands = json.loads((tmp_path / "compile_commands.json").read_text())
    objects = {Path(command["file"]).name: command["output"] for command in commands}
    output_of("ninja", "-C", tmp_path, *(objects[name] for name in SOURCES))
    for name in SOURCES:
        assert assertion_handlers(tmp_path / objects[name]) == []
