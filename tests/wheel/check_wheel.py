"""The wheel in dist/, installed in a new virtual environment outside the checkout."""

import os
import platform
import shutil
import subprocess
import sys
import zipfile

import pytest

from tests.install.tools import clone, output_of
from tests.support import MODELS, ROOT

APP = """import sys
from ai_edge_litert.interpreter import Interpreter
interpreter, history = Interpreter(sys.argv[1]), []
interpreter.allocate_tensors()
def classify():
    interpreter.invoke()
    return interpreter.get_tensor(interpreter.get_output_details()[0]["index"])
for _ in range(300):
    history.append(classify())
"""


@pytest.fixture(scope="module")
def wheel():
    (path,) = ROOT.glob(f"dist/tfmon-*-py3-none-*manylinux_2_17_{platform.machine()}.whl")
    return path


@pytest.fixture(scope="module")
def scripts(wheel, tmp_path_factory):
    folder = tmp_path_factory.mktemp("new") / "my env"
    output_of(sys.executable, "-m", "venv", folder)
    requirements = ROOT / "scripts/requirements-demo.txt"
    install = [folder / "bin/python", "-m", "pip", "install", "--no-compile"]
    output_of(*install, wheel, "pytest", "-r", requirements)
    return folder / "bin"


def test_has_the_header_and_the_notices_and_no_extension(wheel):
    names = zipfile.ZipFile(wheel).namelist()
    assert "tfmon/share/doc/tfmon/THIRD_PARTY_NOTICES.txt" in names
    assert any(name.endswith(".dist-info/licenses/elfutils") for name in names)
    assert {"tfmon/include/tfmon.h", "tfmon/py.typed"} <= set(names)
    assert not any("cpython-" in name for name in names)


@pytest.mark.parametrize("command", [["tfmon"], ["python", "-m", "tfmon"]])
def test_the_first_run_names_the_line(scripts, run, model, tmp_path, command):
    (tmp_path / "app.py").write_text(APP)
    program = [scripts / "python", "app.py", model("dense", 1)]
    result = run(scripts / command[0], *command[1:], "run", "--", *program, preload=[])
    assert "at classify (app.py:7)" in result.stderr
    # From the old baseline's unwinder, which on this glibc needs no lock.
    assert "allocated in tflite::" in output_of(scripts / "tfmon", "report", result.output)
    page = output_of(scripts / "tfmon", "export", "--to", "html", "-o", "-", result.output)
    assert "Bokeh" in page and "classify (app.py:7)" in page


def test_prints_its_library(scripts, run, tmp_path):
    # LD_PRELOAD has no quoting for the space in this path.
    (link := tmp_path / "libtfmon.so").symlink_to(output_of(scripts / "tfmon", "library").strip())
    arguments = [MODELS / "infer.py", MODELS / "dynamic_where.tflite"]
    assert "UNIQUE" in run(scripts / "python", *arguments, preload=[link]).log


def test_the_launcher_leaves_the_programs_signals_and_locale_alone(scripts, run):
    probe = ["sh", "-c", 'grep SigIgn /proc/$$/status; echo "$LC_CTYPE"']
    options = {"preload": [], "env": dict.fromkeys(["LANG", "LC_ALL", "LC_CTYPE"])}
    monitored = run(scripts / "tfmon", "run", "--", *probe, **options)
    assert monitored.stdout == run(*probe, **options).stdout


def test_pytest_finds_the_plugin(scripts, run, tmp_path):
    test = "import pytest\n@pytest.mark.tfmon_limit(peak='1M')\ndef test(): bytearray(2**21)\n"
    (tmp_path / "test_app.py").write_text(test)
    assert "over the limit" in run(scripts / "pytest", "--tfmon", preload=[], status=1).stdout


def test_a_build_from_source_names_the_package_that_it_lacks(scripts, tmp_path):
    compiler = tmp_path / "c++"
    compiler.write_text(
        "#!/bin/sh\nfor word; do\n"
        '  case $word in *.cpp) grep -q CLI/CLI.hpp "$word" && exit 1;; *.cc) exit 1;; esac\n'
        'done\nexec c++ "$@"\n'
    )
    compiler.chmod(0o755)
    # pip asks for a partial clone, and Git fetches that from a shallow one without end.
    source = clone(tmp_path / "source")
    shutil.rmtree(source / ".git")
    git = ["git", "-C", source, "-c", "user.name=test", "-c", "user.email=test@example.org"]
    for words in (["init"], ["add", "--all"], ["commit", "--message=source"]):
        output_of(*git, *words)
    command = [scripts / "python", "-m", "pip", "wheel", f"git+{source.as_uri()}"]
    env = os.environ | {"CXX": str(compiler)}
    result = subprocess.run(command, env=env, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode != 0
    assert "apt install libcli11-dev\n" in result.stdout + result.stderr
