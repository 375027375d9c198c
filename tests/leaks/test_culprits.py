"""Python programs: whose growth it is, what it goes by, and what is no leak at all."""

import signal
from pathlib import Path

import pytest

from tests.runtime.reports import one, problems


@pytest.fixture
def growth(program, model):
    def run(function, name="chain", size=2, module="growth", **arguments):
        return program(f"{module}.{function}", model=model(name, size), **arguments)

    return run


def only_leak(run, kind):
    assert problems(run.report) == {kind}, run.log
    assert run.report["leaks"] == "found"
    leak = one(run.report["findings"], kind=kind)
    assert (leak["label"], leak["outside_tflite"]) == ("application", True)
    assert "runtime" not in leak["advice"]
    return leak


@pytest.mark.parametrize("case", ["ok_batch", "ok_cycles", "ok_lru"])
def test_a_bounded_service(growth, case):
    report = growth("service", case=case, invokes=5061).report
    assert (report["leaks"], problems(report)) == ("none", set())
    # Python's pools hide up to 1 MiB.
    assert report["leak_verdict"]["ruled_out_bytes_per_invoke"] > 2**20 / 5061


@pytest.mark.parametrize("case", ["leak_plain", "leak_beside_input"])
def test_a_service_that_keeps_arrays(growth, case):
    leak = only_leak(growth("service", case=case, invokes=5061), "leak_per_invoke")
    assert leak["bytes"] == pytest.approx(4000, rel=0.1)
    assert "freed at the end" in leak["evidence"]


def test_a_fraction_of_a_byte_an_invoke_in_every_view(growth, tfmon):
    run = growth("service", case="leak_seldom", invokes=500_000)
    leak = only_leak(run, "leak_per_invoke")
    fitted = leak["history"]["fit"]["bytes_per_unit"]
    assert [leak["bytes"], fitted] == pytest.approx([24 / 1000] * 2, rel=0.05)
    rate = str(leak["bytes"])
    assert f"leak_per_invoke: {rate} B per invoke" in run.log
    assert f"It grows by {rate} B per invoke" in run.first_screen
    assert f",{rate}," in tfmon("report", "--csv", "--table", "findings", run.capture).stdout
    for kind, text in {"prometheus": f"}} {rate}\n", "html": f'"{rate} B"'}.items():
        assert text in tfmon("export", "--to", kind, "-o", "-", run.capture).stdout


def test_a_few_bytes_an_invoke(growth):
    leak = only_leak(growth("service", case="leak_pointer", invokes=5000), "leak_per_invoke")
    assert leak["bytes"] == pytest.approx(8, abs=1)


def test_small_objects_in_pythons_pools(growth):
    run = growth("service", case="leak_small_objects", invokes=2000)
    leak = only_leak(run, "leak_per_invoke")
    assert leak["bytes"] == pytest.approx(run.result, rel=0.1)
    assert leak["site"]


def test_objects_that_an_extension_loses_are_not_the_programs(growth):
    run = growth("service", case="leak_reference", invokes=20_000)
    leak = one(run.report["findings"], kind="leak_per_invoke")
    assert leak["bytes"] == pytest.approx(run.result, rel=0.1)
    assert "C extension" in leak["evidence"] and not leak["outside_tflite"]


def test_outputs_that_the_runtime_copies_are_the_programs(growth):
    run = growth("service", "conv", 8, case="leak_outputs", invokes=200)
    leak = only_leak(run, "leak_per_invoke")
    assert leak["bytes"] == pytest.approx(8 * 8 * 16 * 4, rel=0.05)
    assert "GetTensor" in leak["site"][0]


@pytest.mark.parametrize("invokes", [0, 1, 30])
def test_interpreters_that_pile_up(growth, invokes):
    run = growth("forgetting_interpreters", "dense", loads=30, invokes=invokes)
    leak = only_leak(run, "interpreters_not_destroyed")
    assert leak["bytes"] == pytest.approx(run.result, rel=0.1)
    assert leak["idle_interpreters"] == (29 if invokes else 30)


@pytest.mark.parametrize("trials", [0, 8])
def test_a_fixed_pool_is_no_leak_but_has_its_copies(growth, trials):
    report = growth("pool", "dense", interpreters=8, invokes=200, trials=trials).report
    assert (report["leaks"], problems(report)) == ("none", {"duplicate_weights"})


@pytest.mark.parametrize("is_deleted", [False, True])
def test_delegates_that_outlive_their_interpreters(growth, is_deleted):
    run = growth("delegate_for_each_load", "wide", 0, "c_api", loads=30, is_deleted=is_deleted)
    heap_growth, threads = run.result
    if is_deleted:
        assert threads == 0
        assert run.report["leaks"] != "found"
        return
    leak = only_leak(run, "leak_per_interpreter")
    assert leak["bytes"] == pytest.approx(heap_growth, rel=0.1)
    assert f"{threads - 1} threads" in leak["evidence"]
    assert "Delete each delegate" in leak["advice"]


@pytest.mark.parametrize(("loads", "invokes"), [(5, 0), (5, 1), (5, 300), (40, 30)])
@pytest.mark.parametrize("is_lost", [False, True])
def test_a_loss_on_each_load_is_per_interpreter(growth, model, loads, invokes, is_lost):
    run = growth("keeping_models", "dense", loads=loads, invokes=invokes, is_lost=is_lost)
    leak = only_leak(run, "leak_per_interpreter")
    assert leak["bytes"] == pytest.approx(Path(model("dense", 2)).stat().st_size, rel=0.05)
    assert "the model's size" in leak["evidence"]
    assert leak["site"]


def test_a_loss_on_each_load_beside_interpreters_that_stay(growth):
    run = growth("keeping_models", "dense", loads=8, invokes=50, others=6)
    assert problems(run.report) - {"duplicate_weights"} == {"leak_per_interpreter"}


def test_after_a_cancelled_invoke_the_program_pays(growth):
    run = growth("cancelling", "custom", 1, "c_api", invokes=200, kept_bytes=4000)
    assert run.result == [8]  # kTfLiteCancelled
    leak = only_leak(run, "leak_per_invoke")
    assert leak["bytes"] == pytest.approx(4000, rel=0.02)
    assert one(run.report["owners"], name="runtime")["live_bytes"] < 200 * 4000 / 4
    assert (run.report["invokes"], run.report["in_flight"]) == (200, [])


@pytest.mark.parametrize("invokes", [0, 100])
def test_growth_with_no_invokes_or_after_the_last(growth, invokes):
    run = growth("losing_frames", invokes=invokes, frames=200, frame_bytes=300_000, pause=0.008)
    leak = only_leak(run, "leak_over_time")
    assert leak["bytes"] == pytest.approx(200 * 300_000, rel=0.1)
    assert leak["site"]


def test_imports_after_the_last_invoke_are_no_leak(growth):
    assert problems(growth("other_work_at_the_end").report) == set()


def test_a_backlog_that_is_worked_off(growth):
    report = growth("queueing", frames=240, is_killed=False).report
    assert (report["leaks"], problems(report) - {"allocator_retention"}) == ("unknown", {"backlog"})
    assert one(report["findings"], kind="backlog")["bytes"] == pytest.approx(
        120 * 200_000, rel=0.05
    )


def test_the_history_survives_a_kill(start, model, tfmon):
    run = start("growth.queueing", model=model("chain", 2), frames=1000, is_killed=True).wait()
    assert (run.status, run.report["ended"]) == (-signal.SIGKILL, "killed")
    leak = one(run.report["findings"], kind="leak_per_invoke")
    assert leak["bytes"] == pytest.approx(200_000, rel=0.01)
    assert leak["site"]
    assert "leak_per_invoke: 200 kB per invoke" in tfmon("top", run.capture).stdout


def test_swapping_models_is_retention_and_no_copy(growth):
    run = growth("swapping_models", "dense", 32, loads=16, threads=4)
    assert problems(run.report) == {"allocator_retention"}
    assert run.report["leaks"] == "none"
    assert one(run.report["findings"], kind="allocator_retention")["bytes"] > run.result / 2 > 16e6


def test_the_padding_of_tiny_blocks_is_no_retention(growth):
    report = growth("tiny_blocks", count=2_000_000).report
    assert problems(report) == set()
    assert report["breakdown"]["parts"]["allocator_overhead"] == pytest.approx(62e6, rel=0.05)


def test_a_resize_before_every_invoke_is_named_with_its_cost(growth, tfmon):
    run = growth("resizing", "conv", 8, invokes=300, sides=[8, 12])
    once = growth("resizing_once", "conv", 8, invokes=300, side=12)
    cost = (run.report["total"]["allocations"] - once.report["total"]["allocations"]) / 300
    finding = one(run.report["findings"], kind="steady_state_allocation")
    assert "resizes the input" in finding["evidence"]
    assert int(finding["evidence"].split()[0]) == pytest.approx(cost, rel=0.2)
    limit = ("check", "--max-invoke-allocations", int(cost / 2))
    assert [tfmon(*limit, each.capture).returncode for each in (run, once)] == [1, 0]
    assert once.report["findings"] == []


@pytest.mark.parametrize("name", ["mobilenet_v2", "conv", "tiny_ops"])
def test_the_builtin_kernels_scratch_is_no_finding(program, model, name):
    assert program("loops.loop", model=model(name), builtin=True).report["findings"] == []
