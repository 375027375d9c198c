"""No invoke or malloc reads much, whatever else the process holds, and the steps still add up."""

import json
import sys

import pytest

from tests.support import ROOT

GIGABYTE = 250 * (4 << 20)


@pytest.fixture
def scene(run, build, model):
    def run_scene(name, invokes, *flags, **options):
        command = (sys.executable, "-m", "tests.bench.pauses", model("conv"), name, invokes)
        env = {"PYTHONPATH": f"{ROOT}:{build.file('report/python')}"}
        return run(*command, *flags, env=env, **options)

    return run_scene


@pytest.mark.parametrize("name", ["mappings", "resident", "reserved"])
def test_no_call_reads_more_than_64_kilobytes(scene, name):
    worst = json.loads(scene(name, 100).stdout)
    assert 0 < worst["invoke"][0] <= 64_000
    assert worst["malloc"][0] <= 64_000


def test_a_killed_run_has_the_growth_that_no_scan_caught_up_with(scene):
    report = scene("growing", 250, "--kill", status=-9).report
    breakdown = report["breakdown"]
    assert breakdown["parts"]["application_heap"] == pytest.approx(GIGABYTE, rel=0.03)
    assert breakdown["parts"]["unexplained"] < 0.01 * GIGABYTE
    assert breakdown["estimated_bytes"] > 0 and breakdown["pss_bytes"] is None


def test_steps_measure_what_a_load_had_no_time_for(scene):
    breakdown = scene("mappings", 600, "--kill", status=-9).report["breakdown"]
    assert breakdown["estimated_bytes"] < 0.05 * breakdown["rss_bytes"]
    assert breakdown["reserved"]["other_anonymous"] >= 20_000 * 4096
