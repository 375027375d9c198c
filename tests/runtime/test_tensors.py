"""Arenas and dynamic tensors, which are recognised without the runtime's hooks."""

import pytest

from tests.runtime.reports import one, op, select

FEATURE_MAP = 32 * 32 * 16 * 4


def test_where_owns_its_dynamic_tensor(program, model):
    run = program("loops.describe", model=model("dynamic_where"), builtin=True)
    picked = run.result["inputs_above_half"]
    tensor = one(run.report["tensors"], name="WHERE", node=1)
    assert tensor["tensor"] == run.result["tensor_names"][str(run.result["op_outputs"][1])]
    assert tensor["shape"] == f"[{picked},2]"
    # Newer runtimes add 16 bytes.
    assert 0 <= tensor["largest_bytes"] - picked * 2 * 8 <= 16
    where = op(run.report, "WHERE", node=1)
    assert where["tensor_bytes"] == tensor["largest_bytes"]
    assert where["allocated_bytes"] < 1000, "the tensor is counted in the heap too"


def test_growing_tensor_in_a_loop(loop):
    report = loop("while_growing", builtin=True).report
    history = one(report["tensors"], name="WHILE", shape="[21,32]")
    assert 0 <= history["largest_bytes"] - 21 * 32 * 4 <= 16
    assert report["allocators"]["dynamic"]["live_bytes"] == 0


def test_string_tensors(loop):
    report = loop("strings", builtin=True).report
    picked = one(report["tensors"], name="GATHER", tensor="picked")
    # A count, 1001 offsets and 1000 numbers in print.
    assert 4 * 1002 + 1000 < picked["largest_bytes"] < 4 * 1002 + 1000 * 25
    assert (picked["shape"], picked["allocations"], picked["frees"]) == ("[1000]", 20, 20)
    assert report["allocators"]["dynamic"]["live_bytes"] == 0


def test_im2col_scratch_sets_the_arena(loop):
    # Kernels of other sizes and thread counts take paths without it.
    report = loop("conv", builtin=True).report
    scratch = select(report["arena_tensors"], scratch=True)[0]
    assert (scratch["name"], scratch["shape"]) == ("CONV_2D", "[1,32,32,144]")
    assert scratch["bytes"] == 9 * FEATURE_MAP
    assert (
        one(report["arena_tensors"], tensor="first", scratch=False, node=0)["bytes"] == FEATURE_MAP
    )
    arena = one(report["arenas"], subgraph=0)
    assert 11 * FEATURE_MAP <= arena["head_bytes"] < 12.1 * FEATURE_MAP
    assert report["allocators"]["arena"]["peak_bytes"] == pytest.approx(
        arena["total_bytes"], abs=256
    )
    assert report["allocators"]["arena"]["live_bytes"] == 0


def test_micro_tables(program, model):
    run = program("loops.describe", model=model("chain", 100), builtin=True)
    arena = run.report["micro_arena"]
    assert arena["total_bytes"] == arena["head_bytes"] + arena["tail_bytes"]
    # No more than the input and two tensors of 64 bytes are ever alive; the rest is alignment.
    assert 2 * 64 <= arena["head_bytes"] <= 3 * 64 + 128
    kinds = run.report["micro_allocations"]
    assert [kind["id"] for kind in kinds] == list(range(7))
    assert kinds[0]["count"] == len(run.result["tensor_names"])
    assert kinds[0]["requested_bytes"] == 112 * kinds[0]["count"]
    assert kinds[5]["count"] == len(run.result["ops"])
    assert "[[ Table ]]: Arena" in run.log and "[[ Table ]]: Allocations" in run.log


def test_peak_is_shared_out_in_full(loop):
    report = loop("mobilenet_v2", builtin=True).report
    held = sum(
        row["bytes_at_peak"] + row["tensor_bytes_at_peak"] + row["arena_bytes_at_peak"]
        for row in report["ops"] + report["owners"]
    )
    assert held == pytest.approx(
        report["total"]["peak_bytes"], abs=report["peak_uncertainty_bytes"]
    )
