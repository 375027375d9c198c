"""The patterns of patterns.h on the real runtime. confusion.py runs them at many seeds."""

import pytest

from tests.runtime.reports import assert_consistent, one, select

# These lose blocks from two calls, each of which is a site.
WITH_TWO_CALLS = {"leak_file"}


@pytest.fixture
def grow(run, growth_host):
    return lambda *arguments, **options: run(*growth_host.command(*arguments), **options)


@pytest.mark.parametrize(("place", "threads"), [("op", 1), ("app", 1), ("op", 3)])
def test_no_verdict_is_wrong_and_nearly_all_are_decided(grow, growth_host, place, threads):
    unknown = []
    for pattern in growth_host.patterns:
        report = grow(pattern.name, place, 2000, 0, threads).report
        assert report["leaks"] != ("none" if pattern.leaks else "found"), pattern
        unknown += [pattern.name] * (report["leaks"] == "unknown")
        if report["leaks"] == "found" and "worker" not in pattern.name:
            leaks = select(report["findings"], kind="leak_per_invoke")
            owners = {leak["label"] for leak in leaks}
            assert owners == {"Probe_1" if place == "op" else "application"}, pattern
            assert len(leaks) == 1 or pattern.name in WITH_TWO_CALLS, pattern
    # The threads' noise adds up.
    assert len(unknown) <= len(growth_host.patterns) // (20 if threads == 1 else 6), unknown


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize(
    ("pattern", "rate", "function"),
    [
        ("leak_8", 8, "::Keep("),
        ("leak_worker", 1000, "::Keep("),
        ("leak_realloc", 1000, "::Put("),
        ("leak_under_sawtooth", 1000, "::Keep("),
        ("leak_under_big_noise", 10_000, "::Keep("),
        ("leak_under_lru", 1000, "::Keep("),
        ("leak_mmap", 65_536, "::KeepMapped("),
        ("leak_thread", 262_144, "::KeepThread("),
    ],
)
def test_the_rate_and_the_site_on_the_first_run(grow, pattern, rate, function, threads):
    report = grow(pattern, "op", 4000, 1, threads).report
    leak = one(report["findings"], kind="leak_per_invoke")
    assert leak["bytes"] == pytest.approx(rate, rel=0.1)
    assert function in leak["site"][0]
    assert report["call_sites"] == []
    assert_consistent(report)


def test_a_heap_that_is_still_fragmenting_is_no_leak(grow):
    # The blocks are level from the start, but the footprint climbs for over 8,000 invokes.
    early, late = (grow("ok_lru_random", "app", n, 0, 3).report for n in (3500, 120_000))
    assert early["footprint_bytes"] < late["footprint_bytes"]
    assert "found" not in (early["leaks"], late["leaks"])


def test_the_site_when_every_block_has_a_stack(grow):
    report = grow("leak_under_noise", "app", 2000, env={"TFMON_STACKS": "0"}).report
    assert "::Keep(" in one(report["findings"], kind="leak_per_invoke")["site"][0]


def test_with_sites_off_a_leak_is_found_and_no_stack_is_taken(grow):
    report = grow("leak_1k", "op", 2000, env={"TFMON_SITES": " Off"}).report
    leak = one(report["findings"], kind="leak_per_invoke")
    assert (leak["bytes"], leak["site"], report["modules"]) == (1000, None, [])
    assert "TFMON_SITES=off" in one(report["notes"], key="no_site")["text"]


def test_an_ops_small_blocks_get_stacks_only_once_it_grows(grow):
    counts = [
        len(select(grow(name, "op", 2000).report["sites"], label="Probe_1"))
        for name in ("ok_none", "leak_1k")
    ]
    assert counts == [0, 1]


def test_the_history_covers_a_long_run(grow):
    history = one(grow("leak_16", "op", 300_000).report["findings"], kind="leak_per_invoke")[
        "history"
    ]
    assert (history["unit"], history["window_span"]) == ("invoke", 4096)
    assert len(history["low_bytes"]) == len(history["high_bytes"]) == 74
    for window, (low, high) in enumerate(
        zip(history["low_bytes"], history["high_bytes"], strict=True)
    ):
        assert 16 * 4096 * window < low <= high <= 16 * 4096 * (window + 1)
    assert history["fit"]["bytes_per_unit"] == pytest.approx(16, rel=0.01)


def test_the_time_left_under_a_limit(program, model):
    run = program("growth.under_a_limit", model=model("chain", 2), limit=8_000_000_000)
    leak = one(run.report["findings"], kind="leak_per_invoke")
    assert "address space of 8.00 GB" in leak["evidence"]
    bytes_per_second = leak["bytes_per_hour"] / 3600
    # It is rounded to 0.1 s. The room at the run's start would give 2 s more, or longer.
    assert leak["seconds_left"] == pytest.approx(run.result / bytes_per_second, rel=0.01, abs=0.1)


@pytest.mark.parametrize(
    ("pattern", "invokes", "status", "line"),
    [
        ("leak_1k", 2000, 1, "Does it grow? Yes. It grows by 1.0"),
        (
            "ok_lru_fixed",
            2000,
            0,
            "No. The run had 2,000 invokes, and would have shown a leak as small as 7 B",
        ),
        ("ok_long_warmup", 800, 2, "a run of about 2,400 invokes would tell"),
        ("ok_none", 11, 2, "That is unknown: there were too few invokes. The run had 11 invokes"),
    ],
)
def test_the_first_screen_and_the_gate_give_the_verdict(
    grow, tfmon, pattern, invokes, status, line
):
    run = grow(pattern, "app", invokes)
    assert line in run.first_screen
    assert tfmon("check", "--no-leaks", run.capture).returncode == status
