"""The sites that held the peak, and how near their estimates are."""

import json
import math
import signal

import pytest

from tests.runtime.reports import one

SAMPLED_BYTES = 256 << 10
NAMESPACE = "(anonymous namespace)::"


@pytest.fixture(scope="module")
def mixed_heap(compiled):
    return compiled("mixed_heap.cc", "mixed_heap", "-pthread")


def by_function(report):
    return {
        site["frames"][0].removeprefix(NAMESPACE).split("(")[0]: site
        for site in report["sites"][::-1]
    }


def test_estimates_agree_with_a_run_that_has_every_stack(run, mixed_heap):
    sampled = by_function(run(mixed_heap).report)
    whole = by_function(run(mixed_heap, env={"TFMON_STACKS": 0}).report)
    for name, size in {"KeepNodes": 20e6, "KeepRows": 20.001e6, "KeepTiles": 20e6}.items():
        assert (whole[name]["bytes_at_peak"], whole[name]["is_estimate"]) == (size, False)
        assert sampled[name]["is_estimate"]
        standard_error = math.sqrt(SAMPLED_BYTES * size)
        assert sampled[name]["bytes_at_peak"] == pytest.approx(size, abs=4 * standard_error)
    frames = sampled["KeepFrames"]
    assert (frames["bytes_at_peak"], frames["live_bytes"], frames["is_estimate"]) == (1e7, 0, False)
    assert frames["source"] == "frames.emplace_back(1'000'000);"


def test_with_sites_off_no_stack_is_taken(run, mixed_heap):
    report = run(mixed_heap, env={"TFMON_SITES": "off"}).report
    assert (report["sites"], report["modules"]) == ([], [])


def test_diff_has_only_the_site_that_changed(run, mixed_heap, tfmon):
    before, after = (run(mixed_heap, count).capture for count in (10, 30))
    [row] = json.loads(tfmon("diff", "--json", before, after).stdout)["sites"]
    assert "KeepFrames" in row["key"]
    assert (row["before_bytes"], row["after_bytes"]) == (10e6, 30e6)
    assert "Sites by change" in tfmon("diff", before, after).stdout


def test_a_large_peak_stands_before_a_small_leak(app, tfmon):
    program = """
        rows = []
        for _ in range(500):
            invoke()
            rows.append(np.ones(1000, "f4"))
        def widen(table):
            return np.tile(table, 16).astype("f8")
        wide = widen(np.array(rows))
        os.kill(os.getpid(), 9)
    """
    run = app(program, status=-signal.SIGKILL)
    peak, leak = run.report["findings"]
    assert (peak["kind"], peak["line"]) == ("large_peak", "widen (app.py:10)")
    assert peak["bytes"] == pytest.approx(500 * 16 * (4000 + 8000), rel=0.01)
    assert (leak["kind"], leak["line"]) == ("leak_per_invoke", "<module> (app.py:8)")
    summary = " ".join(tfmon("report", "--table", "summary", run.capture).stdout.split())
    assert "1. Large peak: 96.0 MB outside TFLite, at widen (app.py:10)" in summary
    assert "widen (app.py:10) 96.0 MB" in summary
    advice = " ".join(tfmon("advise", run.capture).stdout.split())
    assert advice.index("widen (app.py:10)") < advice.index("makes up for a leak")


@pytest.mark.parametrize("ending", ["pass", "os._exit(0)"])
def test_memory_that_was_never_touched(app, ending):
    program = f"""
        sparse = np.zeros(400_000_000, "u1")
        sparse[:100_000_000] = 1
        dense = np.ones(30_000_000, "u1")
        for _ in range(12):
            invoke()
        {ending}
    """
    sites = app(program).report["sites"]
    assert one(sites, line="<module> (app.py:5)")["untouched_bytes"] == pytest.approx(3e8, rel=0.1)
    assert one(sites, line="<module> (app.py:7)")["untouched_bytes"] is None


def test_a_source_that_has_changed_is_not_shown(app, build, tmp_path):
    run = app("table = bytes(3_000_000)")
    assert (
        one(run.report["sites"], line="<module> (app.py:5)")["source"] == "table = bytes(3_000_000)"
    )
    (tmp_path / "app.py").write_text("other\n" * 9)
    assert one(build.report(run.capture)["sites"], line="<module> (app.py:5)")["source"] is None


def test_a_program_with_endless_stacks_keeps_a_bounded_capture(python, write):
    program = """
        for line in range(12_000):
            exec(compile("bytearray(300_000)", f"/made/{line}.py", "exec"))
    """
    run = python(write("many.py", program))
    assert one(run.report["notes"], key="sites_full")
    assert run.report["counts_are_whole"] and run.capture.stat().st_size < 4_000_000
