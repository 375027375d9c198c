"""Help, mistakes and completion."""

import re
import subprocess

import pytest

from tests.cli.tools import output_of, refusal_of
from tests.support import ROOT

COMMANDS = ["run", "report", "advise", "try", "top", "pause", "resume", "diff", "check", "export"]
COMMANDS += ["inspect"]


def test_these_are_all_the_commands(tfmon):
    listed = re.findall(r"^  (\w+)  ", output_of(tfmon("--help")), re.MULTILINE)
    assert set(listed) == {*COMMANDS, "library"}


@pytest.mark.parametrize("command", COMMANDS)
def test_help_has_an_example_and_the_manual_has_each_flag(tfmon, command):
    text = output_of(tfmon(command, "--help"))
    assert re.search(rf"Examples?:\n  tfmon {command} ", text)
    assert max(map(len, text.splitlines())) <= 80
    assert output_of(tfmon("help", command)) == text
    pages = (
        ROOT / f"docs/{name}.md" for name in ("commands", "exports", "settings", "inspect", "micro")
    )
    manual = "".join(page.read_text() for page in pages if page.exists())
    assert {flag for flag in re.findall(r"--[a-z-]+", text) if flag not in manual} == set()


def test_version_is_the_projects(tfmon):
    version = re.search(r"\bversion: '(.*?)'", (ROOT / "meson.build").read_text())[1]
    assert output_of(tfmon("--version")) == f"tfmon {version}\n"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "name a command"),
        (["reprot"], "'reprot' is not a command (try tfmon report)"),
        (["frobnicate"], "those are run, report"),
        (["report"], "CAPTURE is required"),
        (["report", "x", "--jsno"], "--jsno"),
        (["report", "x", "--json", "--csv"], "excludes"),
        (["report", "x", "--sort", "girth"], "--sort: 'girth' is not a column's heading"),
        (["report", "x", "--limit", "-3"], "--limit: '-3' is not a whole number"),
        (["report", "no\nsuch.tfmon"], r"no\nsuch.tfmon"),
        (["report", "."], "no captures"),
        (["report", __file__], "test_usage.py"),
        (["check", "x"], "needs a limit"),
        (["check", "x", "--max-peak", "lots"], "'lots' is not a size"),
        (["check", "x", "--max-peak", "9999999999T"], "is not a size"),
        (["check", "x", "--max-invoke-allocations", "1,5"], "is not a whole number"),
        (["check", "x", "--max-growth", "5%"], "requires --baseline"),
        (["check", "x", "--baseline", "y", "--max-growth", "-5%"], "is not a percentage"),
        (["export", "x", "--to", "html", "-o", "y", "--per-op"], "only for --to prometheus"),
        (["diff", "x"], "AFTER is required"),
        (["export", "x", "--to", "pdf", "-o", "y"], "is not one of html, xprof"),
        (["top", "1", "--interval", "0"], "is not a time"),
        (["pause", "2147483647"], "there is no process"),
        (["run"], "needs a program"),
        (["run", "--stacks"], "--stacks"),
        (["run", "--stack", "1M", "--", "true"], "--stack"),
        (["run", "--format", "xml", "--", "true"], "is not one of table"),
    ],
)
def test_a_mistake_gets_one_line_that_names_it(tfmon, tmp_path, arguments, cause):
    assert cause in refusal_of(tfmon(*arguments, cwd=tmp_path))


def test_a_number_is_a_pid_even_if_a_directory_has_that_name(tfmon, tmp_path):
    (tmp_path / "20240131").mkdir()
    assert "(try ./20240131)" in refusal_of(tfmon("top", "20240131", cwd=tmp_path))


@pytest.mark.parametrize(
    ("words", "offers"),
    [
        (["re"], ["report", "resume"]),
        (
            ["check", "--max-"],
            [
                "--max-footprint",
                "--max-working-set",
                "--max-peak",
                "--max-rss",
                "--max-anonymous",
                "--max-invoke-allocations",
                "--max-growth",
            ],
        ),
        (["export", "--to", "p"], ["perfetto", "pprof", "prometheus"]),
        (["report", "-t", "la"], ["layers", "latest-breakdown"]),
        (["report", "some.tf"], []),
    ],
)
def test_bash_completes(build, words, offers):
    script = """source "$1"; shift; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1))
        _tfmon "$1" "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"; echo "${COMPREPLY[@]}" """
    argv = ["bash", "-c", script, "-", ROOT / "report/cli/tfmon.bash", build.command, *words]
    assert subprocess.check_output(argv, text=True).split() == offers
