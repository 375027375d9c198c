"""Concurrent interpreters, and the runtime's threads beside the application's."""

import pytest

from tests.runtime.reports import assert_consistent, one, op, select, total

BLOCK = 20_000_000


def test_concurrent_interpreters(program, model, loop):
    names = ["dynamic_where", "dynamic_where", "while_growing", "dynamic_where"]
    models = [model(name) for name in names]
    run = program("loops.models_in_threads", models=models, invokes=20, builtin=True)
    assert run.result == [loop(name, builtin=True).result["digest"] for name in names]
    assert_consistent(run.report)
    assert (run.report["invokes"], run.report["interpreters_ended"]) == (80, 4)
    assert one(run.report["models"], path=models[0])["interpreters_created"] == 3
    for name, kernel, copies in [("dynamic_where", "UNIQUE", 3), ("while_growing", "WHILE", 1)]:
        alone, together = op(loop(name, builtin=True).report, kernel), op(run.report, kernel)
        for key in ["calls", "allocations", "allocated_bytes", "tensor_bytes"]:
            assert together[key] == copies * alone[key], key


@pytest.mark.parametrize("builtin", [False, True])
def test_application_thread_is_never_charged_to_an_op(program, model, builtin):
    run = program(
        "loops.beside_application_thread",
        model=model("mobilenet_v2"),
        invokes=5,
        block_bytes=BLOCK,
        builtin=builtin,
        threads=2,
    )
    assert run.result > 0
    assert one(run.report["owners"], kind="application")["allocated_bytes"] > run.result * BLOCK
    assert max(row["peak_bytes"] for row in select(run.report["ops"], phase="invoke")) < BLOCK
    assert_consistent(run.report)


def test_worker_threads_are_never_charged_to_the_application(program, model):
    """Eigen's workers allocate on every invoke. None of it may grow with the invokes elsewhere."""

    def allocations(invokes, threads):
        arguments = {"model": model("mobilenet_v2"), "builtin": True, "threads": threads}
        report = program("loops.loop", invokes=invokes, **arguments).report
        return total(report["owners"], "allocations"), total(report["ops"], "allocations")

    def growth(threads):
        before, after = allocations(2, threads), allocations(12, threads)
        return after[0] - before[0], after[1] - before[1]

    (others_alone, ops_alone), (others, ops) = growth(1), growth(3)
    assert ops > ops_alone + 1000
    assert others == pytest.approx(others_alone, abs=100)
