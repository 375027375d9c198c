"""scripts/bench works, and its tables say what was measured. No time is judged here."""

import os
import subprocess
import sys
from dataclasses import replace

import pytest

from tests.bench.driver.measure import Result, measure
from tests.bench.driver.tables import cost_table
from tests.bench.driver.tools import TOOLS, Memusage, Tfmon
from tests.bench.driver.workloads import TINY, allocator_rows, inference
from tests.support import ROOT

COUNTING = ("tfmon", "memusage", "heaptrack", "gperftools")


@pytest.fixture
def bench(build):
    def bench(*arguments):
        command = [ROOT / "scripts/bench", "--build", build.directory, *arguments]
        env = os.environ | {"PYTHON": sys.executable}
        return subprocess.run(command, env=env, capture_output=True, text=True, check=False)

    return bench


@pytest.fixture
def churn(build):
    return allocator_rows(build.directory)[0]


def rows_of(markdown):
    rows = [line.strip("| ").split(" | ") for line in markdown.splitlines() if line[:2] == "| "]
    return {row[0]: row[1:] for row in rows}


def test_script_prints_a_row_for_each_workload(bench):
    keys = "churn-ops, paused, mimalloc, start-up, stacks-16, rss-small, rss-mixed, measure, pytest"
    keys += ", tiny_ops-first-invoke, pauses-leaking"
    result = bench("--workloads", keys, "--tools", "TFMON", "--quick", "--model", TINY)
    assert result.returncode == 0, result.stdout + result.stderr
    rows = rows_of(result.stdout)
    assert len(rows) == 2 + len(keys.split())
    assert rows["Start-up and exit"][1].count(" ms") == 1
    # 204,800 blocks of 527.5 bytes on average.
    assert 108 < float(rows["RSS, small blocks"][0].split()[0]) < 120
    # A page of cells for every four large blocks would take an eighth of 164 MB.
    assert float(rows["RSS, mixed blocks"][1].split()[0]) < 164 / 8 / 2


@pytest.mark.parametrize(
    "arguments",
    [("--workloads", "nope"), ("--tools", "nope"), ("--rounds", "nope"), ("--model", "nope")],
)
def test_bad_arguments_are_named(bench, arguments):
    result = bench(*arguments)
    assert result.returncode == 2 and "nope" in result.stderr.splitlines()[-1]


def test_every_peer_is_seen_working(build, churn):
    tools = [kind(build.directory) for kind in TOOLS]
    result = measure(churn, tools, 1, 1)
    assert (result.errors, result.absent) == ({}, {"memray": "–"})
    python = inference("tiny", "", TINY)
    result = measure(replace(python, tools=("memray",)), tools, 1, 1)
    assert list(result.figures) == ["memray"], result


@pytest.mark.parametrize("kind", [kind for kind in TOOLS if kind.name in COUNTING])
def test_a_tool_that_missed_blocks_gives_no_figure(build, churn, kind):
    overstated = replace(churn, blocks_per_unit=10)
    result = measure(overstated, [kind(build.directory)], 1, 1)
    assert kind.name not in result.figures
    assert "of at least" in result.errors[kind.name]


def test_a_run_that_hangs_is_stopped(build, churn, monkeypatch):
    monkeypatch.setattr("tests.bench.driver.measure.TIMEOUT_SECONDS", 0.1)
    result = measure(replace(churn, argv=("sleep", "600")), [Memusage(build.directory)], 2, 2)
    assert result.figures == {} and "status -9" in result.errors["memusage"]


def test_rows_that_need_ops_fail_without_them(build, churn):
    result = measure(replace(churn, runs_ops=True), [Tfmon(build.directory)], 1, 1)
    assert result.errors == {"tfmon": "saw no ops"}


def test_ratios_pair_the_rounds_and_the_longest_pause_is_beside_them(churn):
    figures = {"bare": [10, 20, 40], "tfmon": [20, 28, 48]}
    longest = {"bare": [1e3, 2e3, 9e6], "tfmon": [3e5, 1e5, 2e5]}
    rows = rows_of(cost_table([Result(churn, figures, longest)], ["bare", "tfmon", "memusage"]))
    assert rows[churn.title] == ["20 ns; 2 µs", "1.40× (1.30–1.70); 200 µs", "–"]
