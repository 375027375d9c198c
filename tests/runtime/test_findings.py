"""Verdicts that depend on the pinned runtime's own habits."""

import pytest

from tests.runtime.reports import XNNPACK, one, problems, select, total


def test_xnnpack_leaks_its_workspace_with_the_latest_features(program, model):
    """A real leak in the runtime, which mallinfo confirms."""
    run = program(
        "cases.interpreter_per_call",
        model=model("wide"),
        calls=100,
        experimental_default_delegate_latest_features=True,
    )
    assert run.result > 64 * 1024 * 4
    assert problems(run.report) == {"leak_per_interpreter"}
    leaks = select(run.report["findings"], kind="leak_per_interpreter")
    assert leaks[0]["name"] == XNNPACK
    assert total(leaks, "bytes") == pytest.approx(run.result, rel=0.1)


def test_weights_packed_again_for_each_signature(program, model):
    run = program("loops.signatures", model=model("two_signatures"))
    weights = 1024 * 1024 * 4
    assert run.result[-1] == pytest.approx(2 * weights, rel=0.05)
    copies = one(run.report["findings"], kind="duplicate_weights")
    assert copies["bytes"] == pytest.approx(weights, rel=0.1)
    assert (run.report["invokes"], run.report["interpreters_created"]) == (2, 1)


def test_growth_outside_tflite(program, model):
    run = program("loops.keeping_results", model=model("wide"), invokes=200, kept_bytes=50_000)
    leak = one(run.report["findings"], kind="leak_per_invoke")
    assert leak["outside_tflite"]
    assert leak["bytes"] == pytest.approx(50_000, rel=0.02)


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("builtin", [False, True])
def test_long_clean_loop_raises_no_alarm(loop, builtin, threads):
    report = loop("conv", invokes=300, builtin=builtin, threads=threads).report
    assert problems(report) == set()


def test_xnnpack_allocates_nothing_once_warm(loop):
    assert loop("mobilenet_v2", builtin=False).report["findings"] == []
