"""Programs built against tfmon.h and tfmon_hooks.o, as their users build them."""

import json
import os
import re
import shutil

import pytest

from tests.install.tools import clone, installed, output_of
from tests.support import ROOT

HERE = ROOT / "tests/install"


def check_consumer(run, program, library):
    assert run(program, preload=[]).stdout == "loaded=0 allocations=0 bytes=0 dumped=0\n"
    result = run(program, preload=[library])
    assert result.stdout == "loaded=1 allocations=2 bytes=100023 dumped=1\n"
    assert "preprocess" in result.log


@pytest.mark.parametrize(
    "compiler",
    [
        "gcc -std=c99",
        "gcc -O2 -fno-pie -no-pie",
        "gcc -O2 -fPIC -fvisibility=hidden",
        "g++ -O2 -x c++ -std=c++11",
    ],
)
def test_through_pkg_config(products, run, tmp_path, compiler):
    prefix = products.moved_prefix
    search = os.environ | {"PKG_CONFIG_LIBDIR": str(installed(prefix, "pkgconfig"))}
    flags = output_of("pkg-config", "--cflags", "--libs", "tfmon", env=search).split()
    program = tmp_path / "consumer"
    strict = ["-Wall", "-Wextra", "-pedantic", "-Werror"]
    output_of(*compiler.split(), *strict, HERE / "consumer/consumer.c", "-o", program, *flags)
    check_consumer(run, program, installed(prefix, "libtfmon.so"))


def test_as_a_meson_subproject(run, library, tmp_path):
    project = shutil.copytree(HERE / "consumer", tmp_path / "project")
    clone(project / "subprojects/tfmon")
    options = ["--force-fallback-for=tfmon", "-Dtfmon:command=disabled"]
    output_of("meson", "setup", "build", *options, cwd=project)
    built = project / "build"
    # One file of the library shows that a C project's defaults do not reach it.
    commands = json.loads((built / "compile_commands.json").read_text())
    (entry,) = (entry for entry in commands if entry["file"].endswith("/malloc_family.cc"))
    assert re.findall(r" -O(\w)", entry["command"])[-1] in "23"
    output_of("ninja", "-C", built, "consumer", entry["output"])
    check_consumer(run, built / "consumer", library)


def test_strong_hooks_reach_the_preload_from_a_static_link(products, run, tmp_path):
    prefix = products.moved_prefix
    preload = [installed(prefix, "libtfmon.so")]
    source = HERE / "instrumented_runtime.cc"
    output_of("g++", source, "-o", tmp_path / "weak")
    assert run(tmp_path / "weak", preload=preload).report["attached"] == "none"

    for flags in ([], ["-fno-pie", "-no-pie"], ["-rdynamic"]):
        output_of("g++", *flags, source, installed(prefix, "tfmon_hooks.o"), "-o", tmp_path / "app")
        assert run(tmp_path / "app", preload=[]).captures == []
        report = run(tmp_path / "app", preload=preload).report
        assert report["attached"] == "hooks"
        ops = [(op["name"], op["node"], op["allocated_bytes"]) for op in report["ops"]]
        assert ops == [("CONV_2D", 3, 4321)]
