"""The package and a moved prefix, with the source and build trees gone."""

import os
import re
import subprocess
import sys

import pytest

from tests.install.tools import installed, output_of
from tests.support import INFER, MODELS, ROOT

INFERENCE = (*INFER, MODELS / "dynamic_where.tflite")


@pytest.mark.parametrize(
    "name",
    [
        "bin/tfmon",
        "include/tfmon.h",
        "lib*/**/libtfmon.so",
        "lib*/**/tfmon/tfmon_hooks.o",
        "pkgconfig/tfmon.pc",
        "share/doc/tfmon/THIRD_PARTY_NOTICES.txt",
        "share/man/man1/tfmon.1*",
        "share/bash-completion/completions/tfmon",
        "share/tfmon/python/tfmon/py.typed",
    ],
)
def test_has(prefix, name):
    assert installed(prefix, name).is_file()


def test_preload_attributes_a_real_model(prefix, run):
    result = run(*INFERENCE, preload=[installed(prefix, "libtfmon.so")])
    assert result.stdout == run(*INFERENCE, preload=[]).stdout
    assert "UNIQUE" in result.log


def test_command_runs_a_real_model(prefix, run):
    result = run(prefix / "bin/tfmon", "run", "--", *INFERENCE, preload=[])
    (capture,) = result.captures
    assert "and ran 20 invokes" in result.stderr
    assert "UNIQUE" in output_of(prefix / "bin/tfmon", "report", capture)
    page = result.output / "page.html"
    output_of(prefix / "bin/tfmon", "export", "--to", "html", "-o", page, capture)
    assert "UNIQUE" in page.read_text()


def test_command_finds_its_own_library_and_module_through_a_link(prefix, run, tmp_path):
    link = tmp_path / "link"
    link.symlink_to(prefix / "bin/tfmon")
    script = "import os, tfmon; print(tfmon.is_loaded(), tfmon.__file__, os.getenv('LD_PRELOAD'))"
    result = run(link, "run", "--", sys.executable, "-B", "-c", script, preload=[])
    loaded, module, library = result.stdout.split()
    assert loaded == "True"
    assert installed(prefix, "share/**/__init__.py").samefile(module)
    assert installed(prefix, "libtfmon.so").samefile(library)


def test_man_page_has_every_command_option_and_setting(products):
    prefix = products.deb_prefix
    page = output_of(
        "man", "-l", installed(prefix, "man1/tfmon.1.gz"), env=os.environ | {"MANWIDTH": "5000"}
    )
    usage = output_of(prefix / "bin/tfmon", "--help")
    commands = re.findall(r"^  (\w+)  ", usage, re.MULTILINE)
    assert "report" in commands
    for command in commands:
        assert f"tfmon {command}" in page
        text = output_of(prefix / "bin/tfmon", command, "--help")
        words = set(re.findall(r"--[a-z][a-z-]+|TFMON_[A-Z_]+", text))
        assert {word for word in words if word not in page} == set()


def test_man_page_has_each_setting_of_the_manual_and_draws_no_warning(build):
    roff = output_of(build.command, "--man-page")
    variables = os.environ | {"MANWIDTH": "100"}
    shown = subprocess.run(
        ["man", "--warnings", "-l", "-"],
        input=roff,
        env=variables,
        capture_output=True,
        text=True,
        check=True,
    )
    assert shown.stderr == ""
    settings = re.findall(r"^\| `(TFMON_\w+)` \| `-", (ROOT / "docs/settings.md").read_text(), re.M)
    assert "TFMON_OUTPUT" in settings
    assert set(re.findall(r"TFMON_\w+", shown.stdout)) == set(settings)


def test_package_depends_on_what_it_loads(products):
    depends = output_of("dpkg-deb", "--field", products.deb, "Depends")
    names = {clause.split()[0] for clause in depends.split(",")}
    assert "libc6" in names
    assert any(name.startswith("libdw1") for name in names)
    assert any(name.startswith("libmimalloc") for name in names)
    assert not any(name.endswith("-dev") for name in names)
    assert "Inst tfmon" in output_of(
        "apt-get", "install", "--simulate", "--reinstall", products.deb
    )


def test_package_is_owned_by_root_and_readable_by_all(products):
    for line in output_of("dpkg-deb", "--contents", products.deb).splitlines():
        mode, owner = line.split()[:2]
        assert owner == "root/root", line
        assert mode in {"drwxr-xr-x", "-rwxr-xr-x", "-rw-r--r--", "lrwxrwxrwx"}, line


def test_package_gives_the_module_to_the_system_python(products):
    assert (products.deb_prefix / "lib/python3/dist-packages/tfmon/__init__.py").is_file()
