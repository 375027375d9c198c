"""Memory problems that users report: the verdict, with bytes within 10% of the program's own."""

import pytest

from tests.runtime.reports import SAMPLES, XNNPACK, one, problems


def finding(run, kind):
    assert problems(run.report) == {kind}, run.log
    return max((f for f in run.report["findings"] if f["kind"] == kind), key=lambda f: f["bytes"])


@pytest.mark.parametrize("builtin", [False, True])
@pytest.mark.parametrize("name", SAMPLES)
def test_clean_loop_raises_no_alarm(loop, name, builtin):
    assert problems(loop(name, builtin=builtin).report) == set()


def test_interpreter_per_call_is_no_leak_in_itself(program, model):
    run = program("cases.interpreter_per_call", model=model("wide"), calls=200)
    assert run.result < 100
    assert problems(run.report) == set()
    assert run.report["interpreters_ended"] == 220


def test_growth_per_interpreter_outside_tflite(program, model):
    run = program("cases.interpreter_per_call", model=model("wide"), calls=200, kept_bytes=30_000)
    (leak,) = [f for f in run.report["findings"] if f["kind"].startswith("leak")]
    assert leak["outside_tflite"]
    assert leak["bytes"] == pytest.approx(run.result, rel=0.1)


def test_reload_in_threads_is_retention_and_no_leak(program, model):
    run = program("cases.reload_in_threads", model=model("dense"), threads=8, reloads=16)
    assert run.result["anonymous"] > 50e6 and run.result["heap"] < 1e6
    retained = finding(run, "allocator_retention")
    assert retained["bytes"] == pytest.approx(run.result["anonymous"], rel=0.1)


def test_memory_freed_on_the_way_out_is_no_retention(program, model):
    run = program("cases.held_until_exit", model=model("wide"), held_bytes=200_000_000)
    at_exit = run.report["latest_breakdown"]
    assert "exit" in at_exit["moment"]
    assert at_exit["parts"]["allocator_free"] > 190e6
    assert problems(run.report) == set()


@pytest.mark.parametrize("builtin", [False, True])
def test_high_water_after_one_large_input(program, model, builtin):
    run = program("cases.resize", model=model("conv"), sides=[32, 256, 32], builtin=builtin)
    small, _, small_again = run.result
    assert finding(run, "high_water")["bytes"] == pytest.approx(small_again - small, rel=0.1)


def test_input_that_only_grows_is_no_high_water(program, model):
    run = program("cases.resize", model=model("conv"), sides=[32, 256], builtin=True)
    assert problems(run.report) == set()
    arena = one(run.report["arenas"], subgraph=0)
    assert (arena["input_shape"], arena["grew_after_invokes"]) == ("[1,256,256,16]", 1)
    growth = arena["head_bytes"] - arena["head_bytes_before"]
    assert growth == pytest.approx(run.result[1] - run.result[0], rel=0.02)


@pytest.mark.parametrize(
    ("name", "builtin", "owner"),
    [("dense", False, XNNPACK), ("fp16", False, None), ("fp16", True, None)],
)
def test_weight_copies(program, model, name, builtin, owner):
    run = program("cases.weight_copies", model=model(name), copies=4, builtin=builtin)
    copies = one(run.report["findings"], kind="duplicate_weights")
    assert copies["bytes"] == pytest.approx(run.result[-1] - run.result[0], rel=0.1)
    assert owner in (None, copies["name"])


def test_a_fine_tuned_model_is_no_copy(program, model):
    run = program("cases.fine_tuned_pair", model=model("dense"))
    assert run.result[0] != run.result[1]
    assert len(run.report["models"]) == 2
    assert "duplicate_weights" not in problems(run.report)


def test_builtin_kernels_share_fp32_weights(program, model):
    run = program("cases.weight_copies", model=model("dense"), copies=4, builtin=True)
    assert run.result[-1] - run.result[0] < 1e6
    assert problems(run.report) == set()
