"""The C and C++ snippets against LiteRT's own headers, which no registry has.

TEST_LITERT_HEADERS holds the compiler's flags for those, with Abseil's and FlatBuffers'.
"""

import os
import shlex
import subprocess

import pytest

from tests.advice.hosts import AS_CPP, make_host
from tests.advice.pasting import SAME_OUTPUTS, check_snippets

HEADERS = shlex.split(os.environ["TEST_LITERT_HEADERS"])


@pytest.mark.parametrize("api", AS_CPP)
def test_the_c_runs(run, model, api):
    check_snippets(make_host(api, run, model("mobilenet_v2", 320), headers=HEADERS), SAME_OUTPUTS)


@pytest.mark.parametrize("is_cpp", [False, True])
@pytest.mark.parametrize("api", AS_CPP)
def test_each_compiles_as_cpp(run, model, api, is_cpp):
    host = make_host(api, run, model("mobilenet_v2", 320), flags=AS_CPP[api] if is_cpp else [])
    remedies = {key: one for key, one in host.advise().items() if one["language"] in ("c", "c++")}
    assert remedies.keys() >= SAME_OUTPUTS
    # GCC rejects LiteRT's C++ headers themselves.
    command = ["clang++", "-xc++", "-std=c++17", "-fsyntax-only", "-Wall", "-Wextra", "-Werror"]
    for remedy in remedies.values():
        subprocess.run([*command, *HEADERS, "-"], input=remedy.code.encode(), check=True)
