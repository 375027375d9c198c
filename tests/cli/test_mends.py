"""An error that has an obvious mend prints it, and that mend works."""

import os
import re
import shlex
import shutil

import pytest

from tests.cli.tools import WHERE, refusal_of

RUN_THE_MODEL = "tfmon run -- PROGRAM model.tflite, with a program that runs this model"


@pytest.fixture
def mend_for(tfmon, where, tmp_path):
    """Gives what the error for a command line says to try, in a folder like a newcomer's."""
    (tmp_path / "app.py").write_text("")
    (tmp_path / "notes.log").write_text("some text")
    (tmp_path / "empty").mkdir()
    (tmp_path / "results").mkdir()
    shutil.copy(WHERE, tmp_path / "model.tflite")
    shutil.copy(where.capture, tmp_path / "results/app.7.tfmon")
    (tmp_path / "results/app.7.log").write_text(where.log)
    # A core file's ELF header has the type 4, after 16 bytes.
    (tmp_path / "core").write_bytes(b"\x7fELF" + bytes(12) + b"\x04\x00")

    def mend_for(line):
        error = refusal_of(tfmon(*shlex.split(line), cwd=tmp_path))
        found = re.search(r"[( ]try (.*)\)$", error)
        return found and found[1]

    return mend_for


@pytest.mark.parametrize(
    ("line", "mend"),
    [
        ("sh -c 'exit 0'", "tfmon run -- sh -c 'exit 0'"),
        ("-o out true", "tfmon run -o out true"),
        ("record true", "tfmon run true"),
        ("results", "tfmon report results"),
        ("results/app.7.log", "tfmon report results/app.7.tfmon"),
        ("reprot results", "tfmon report results"),
        ("--json report results", "tfmon report --json results"),
        ("-v", "tfmon --version"),
        ("html results", "tfmon export --to html -o memory.html results"),
        ("report sh -c true", "tfmon run -- sh -c true"),
        ("advise -- sh -c true", "tfmon run -- sh -c true"),
        ("report results ops", "tfmon report results --table ops"),
        ("report results --tabel ops", "tfmon report results --table ops"),
        ("report results -json", "tfmon report results --json"),
        ("report results --format csv", "tfmon report results --csv"),
        ("report results -o a.html", "tfmon export --to html -o a.html results"),
        ("export results --to massif", "tfmon export --to massif -o massif.out results"),
        ("export pprof results -o x", "tfmon export --to pprof -o x results"),
        ("check results --footprint 9G", "tfmon check results --max-footprint 9G"),
        ("advise results/app.7.tfmon results/app.7.tfmon", "tfmon advise results"),
        ("run --stack 1M -- true", "tfmon run --stacks 1M -- true"),
        ("run -q 'sh -c true'", "tfmon run -q -- sh -c true"),
    ],
)
def test_a_whole_command_is_offered_and_works(mend_for, tfmon, tmp_path, line, mend):
    assert mend_for(line) == mend
    result = tfmon(*shlex.split(mend)[1:], cwd=tmp_path)
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize(
    ("line", "mend"),
    [
        ("app.py 3", "tfmon run -- python3 app.py 3"),
        ("try --runs 2 ./app.py", "tfmon try --runs 2 -- python3 ./app.py"),
        ("run A='b c' true", "A='b c' tfmon run -- true"),
        ("report app.py", "tfmon run -- python3 app.py"),
        ("report model.tflite", RUN_THE_MODEL),
        ("run model.tflite", RUN_THE_MODEL),
        ("report core", "tfmon inspect core"),
        (f"pause {os.getpid()}", f"tfmon inspect {os.getpid()}"),
        ("report notes.log", "less notes.log"),
        ("advise results/app.7.log", "results/app.7.tfmon"),
        ("top results/app.7", "results/app.7.tfmon"),
        ("report results/app.8.tfmon", "results/app.7.tfmon"),
        ("report result", "results"),
        ("report .", "results"),
        ("report empty", "tfmon run -o empty -- PROGRAM"),
        ("report results --table layer", "--table layers"),
        ("report results --sort alocs", "--sort Allocs"),
        ("run --apply trim true", "--apply trim_allocator"),
        ("report results --table kitchen", None),
        ("report nowhere.bin", None),
    ],
    ids=lambda value: re.sub(r"\d+$", "N", str(value)),
)
def test_the_mend_is_named_only_where_there_is_one(mend_for, line, mend):
    assert mend_for(line) == mend
