"""A custom op whose every allocation is known: see probe_op.cc."""

import pytest

from tests.runtime.reports import assert_consistent, one, op, problems, select

INIT, PREPARE, INVOKE, FREE, WORKER, MAPPED = 1001, 2003, 3001, 4001, 5003, 65536


@pytest.fixture
def probe(program, model, build):
    library = build.file("tests/runtime/libprobe_op.so")

    def run(name="custom", nodes=0, **arguments):
        return program("probe.run", library=library, model=model(name, nodes), **arguments)

    return run


def test_each_phase_of_each_node_is_exact(probe):
    report = probe(nodes=2, invokes=7, interpreters=3).report
    phases = [("init", INIT, 3), ("prepare", PREPARE, 3), ("invoke", INVOKE, 21), ("free", FREE, 3)]
    for node in [1, 2]:
        for phase, size, calls in phases:
            row = op(report, "Probe", phase, node=node)
            assert (row["calls"], row["allocations"], row["frees"]) == (calls, calls, calls), row
            assert row["allocated_bytes"] == calls * size, row
            assert (row["peak_bytes"], row["live_bytes"]) == (size, 0), row
        row = op(report, "Probe", node=node)
        assert (row["mapped_bytes"], row["mapped_live_bytes"]) == (21 * MAPPED, 0)
    assert op(report, "Probe", "prepare", node=2)["label"] == "ProbePrepare_2"
    assert one(report["findings"], kind="steady_state_allocation", node=1)["bytes"] == INVOKE
    assert_consistent(report)


def test_worker_is_charged_to_the_op_that_it_works_for(probe):
    report = probe(nodes=2, invokes=500, has_worker=True, application_bytes=100_000).report
    # Node 1 also starts the thread.
    assert op(report, "Probe", node=2)["allocated_bytes"] == 500 * (INVOKE + WORKER)
    assert 0 < op(report, "Probe", node=1)["allocated_bytes"] - 500 * (INVOKE + WORKER) < 1000


@pytest.mark.parametrize("size", [24, 100_000])
def test_leak_per_invoke(probe, size):
    run = probe(invokes=500, kept_per_invoke=size, keeping_invokes=500)
    assert problems(run.report) == {"leak_per_invoke"}
    leak = one(run.report["findings"], kind="leak_per_invoke")
    assert (leak["name"], leak["node"], leak["bytes"]) == ("Probe", 1, size)
    assert not leak["outside_tflite"]
    assert op(run.report, "Probe")["live_bytes"] == 500 * size
    assert "Probe" in run.first_screen


def test_leak_per_interpreter(probe):
    report = probe(invokes=3, interpreters=50, kept_per_init=70_000).report
    assert problems(report) == {"leak_per_interpreter"}
    leak = one(report["findings"], kind="leak_per_interpreter")
    assert (leak["name"], leak["phase"], leak["bytes"]) == ("Probe", "init", 70_000)


@pytest.mark.parametrize("filling", [1, 30, 250])
def test_cache_that_levels_off_is_no_leak(probe, filling):
    report = probe(invokes=500, kept_per_invoke=10_000, keeping_invokes=filling).report
    assert op(report, "Probe")["live_bytes"] == filling * 10_000
    assert problems(report) == set()


def test_hostile_names_stay_text(probe):
    run = probe("hostile_op", invokes=2, env={"TFMON_FORMAT": "table,csv,json"})
    names = [
        select(run.report["ops"], node=3)[0]["name"],
        run.report["tensors"][0]["tensor"],
        run.report["arenas"][0]["name"],
    ]
    assert all("</script>" in name for name in names)
    assert "</script>" in run.log and "\x1b" not in run.log
    assert len(list(run.output.iterdir())) == 4
