"""scripts/bench works, and its tables say what was measured. No time is judged here."""

import os
import subprocess
import sys
from dataclasses import replace

import pytest

from tests.bench.driver.measure import Result, measure, run_timed
from tests.bench.driver.tables import timing_tables
from tests.bench.driver.tools import TOOLS, Tfmon
from tests.bench.driver.workloads import MODELS, PEERS, allocator_rows, inference, with_stacks
from tests.support import ROOT


@pytest.fixture
def bench(build):
    def bench(*arguments):
        command = [ROOT / "scripts/bench", "--build", build.directory, *arguments]
        env = os.environ | {"PYTHON": sys.executable}
        return subprocess.run(command, env=env, capture_output=True, text=True, check=False)

    return bench


@pytest.fixture
def churn(build):
    return replace(allocator_rows(build.directory)[0], count=1000, slow_count=1000)


def rows_of(markdown):
    rows = [line.strip("| ").split(" | ") for line in markdown.splitlines() if line[:2] == "| "]
    return {row[0]: row[1:] for row in rows}


def test_script_prints_a_row_for_each_workload(bench):
    keys = "churn-op, paused, mimalloc, conformer, start-up, flat-ops, rss-small"
    result = bench("--workloads", keys, "--tools", "TFMON", "--rounds", "1")
    assert result.returncode == 0, result.stdout + result.stderr
    rows = rows_of(result.stdout)
    assert rows["churn, 256 blocks, 1 thread, in an op"][2] == "1.3×"
    assert rows["invoke the conformer"][3] == "not run: needs --conformer"
    assert rows["start-up and exit"][1].endswith(" ms")
    # 204,800 blocks of 527.5 bytes on average: 108 MB, which allows 3 + 16.2 MB.
    bare, _, target, _ = rows["108 MB in blocks of 16 to 1,039 bytes"]
    assert 108 < float(bare.split()[0]) < 120 and target == "+19.2 MB"


@pytest.mark.parametrize(
    "arguments",
    [("--workloads", "nope"), ("--tools", "nope"), ("--rounds", "nope"), ("--conformer", "nope")],
)
def test_bad_arguments_are_named(bench, arguments):
    result = bench(*arguments)
    assert result.returncode == 2 and "nope" in result.stderr.splitlines()[-1]


def test_every_peer_is_seen_working(build, churn):
    tools = [kind(build.directory) for kind in TOOLS]
    result = measure(churn, tools, 1, 1, run_timed)
    assert (result.errors, result.absent) == ({}, {"memray": "Python only"})
    python = inference("tiny", "", MODELS / "tiny_ops.tflite", 2)
    result = measure(replace(python, tools=("memray",)), tools, 1, 1, run_timed)
    assert list(result.figures) == ["memray"], result


@pytest.mark.parametrize("kind", [kind for kind in TOOLS if kind.name in ("tfmon", *PEERS[:-1])])
def test_a_tool_that_missed_blocks_gives_no_figure(build, churn, kind):
    overstated = replace(churn, blocks_per_unit=10)
    result = measure(overstated, [kind(build.directory)], 1, 1, run_timed)
    assert result.figures == {} and "of at least 10,000" in result.errors[kind.name]


def test_a_slow_peer_is_stopped(build, churn, monkeypatch):
    monkeypatch.setattr("tests.bench.driver.measure.PEER_TIMEOUT_SECONDS", 0.1)
    endless = replace(churn, argv=("sleep", "600"), tools=("memusage",))
    result = measure(endless, [kind(build.directory) for kind in TOOLS], 2, 2, run_timed)
    assert (result.errors, result.absent) == ({}, {"memusage": "stopped after 0.1 s"})


def test_rows_that_need_ops_fail_without_them(build, churn):
    result = measure(replace(churn, runs_ops=True), [Tfmon(build.directory)], 1, 1, run_timed)
    assert result.errors == {"tfmon": "saw no ops"}


def test_ratios_pair_the_rounds_and_a_miss_is_marked(churn):
    figures = {
        "bare": {0: 10, 1: 20, 2: 40},
        "tfmon": {0: 20, 1: 28, 2: 48},
        "heaptrack": {0: 100, 1: 280},
    }
    stacks = with_stacks(churn)
    results = [Result(churn, figures), Result(stacks, figures)]
    rows = rows_of(timing_tables(results, ["tfmon", "heaptrack"]))
    assert rows[churn.title] == [
        "20 ns",
        "1.40× (1.20 to 2.00)",
        "1.3×",
        "**missed**",
        "12.0× (10.0 to 14.0)",
    ]
    assert rows[stacks.title][3] == "met: 0.15 (0.10 to 0.20)"
