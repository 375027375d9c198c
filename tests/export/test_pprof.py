import gzip

import pytest

from tests.export.pprof_reader import pprof, top
from tests.export.samples import (
    ALLOCATORS,
    HOSTILE_AS_TEXT,
    KEPT_BYTES,
    MODEL_HOSTILE_AS_TEXT,
    PASSING_BYTES,
    label_of,
)

KEYS = {
    "alloc_objects": "allocations",
    "alloc_space": "allocated_bytes",
    "inuse_space": "live_bytes",
}


@pytest.mark.parametrize("sample_type", KEYS)
def test_each_allocator_adds_up(export, dynamic, sample_type):
    path = export(dynamic, "pprof").path
    for allocator in ALLOCATORS:
        own, _ = top(path, sample_type, f"-tagfocus=allocator={allocator}")
        assert sum(own.values()) == dynamic.report["allocators"][allocator][KEYS[sample_type]]


def test_the_peak_is_whole_even_when_the_buffer_wrapped(export, wrapped):
    path = export(wrapped, "pprof").path
    own, _ = top(path, "peak_space")
    assert sum(own.values()) == wrapped.report["total"]["peak_bytes"]
    assert "Type: peak_space" in pprof(path, "-top")


@pytest.mark.parametrize("capture", ["dynamic", "looping"])
def test_each_op_has_its_heap_and_tensor_bytes(export, request, capture):
    run = request.getfixturevalue(capture)
    own, _ = top(export(run, "pprof").path, "alloc_space")
    ops = {label_of(op): op["allocated_bytes"] + op["tensor_bytes"] for op in run.report["ops"]}
    assert any(ops.values())
    assert {label: own.get(label, 0) for label in ops} == ops


def test_ops_stand_under_their_subgraph_and_model(export, looping):
    own, cumulative = top(export(looping, "pprof").path, "alloc_space")
    body = sum(
        op["allocated_bytes"] + op["tensor_bytes"]
        for op in looping.report["ops"]
        if op["subgraph"] == 2
    )
    assert cumulative["Subgraph2"] - own["Subgraph2"] == body > 0
    subgraphs = sum(cumulative[f"Subgraph{index}"] for index in range(3))
    assert cumulative["model 0 (while_growing.tflite)"] >= subgraphs


def test_is_compressed_and_says_that_stacks_were_off(export, dynamic):
    result = export(dynamic, "pprof")
    assert b"inuse_space" in gzip.decompress(result.path.read_bytes())
    assert "TFMON_STACKS" in result.messages
    assert "TFMON_STACKS" in pprof(result.path, "-comments")


def test_the_label_is_a_comment(export, labelled):
    assert " (../shop)\n" in pprof(export(labelled, "pprof").path, "-comments")


def test_hostile_names_stay_text(export, hostile, hostile_scope):
    assert MODEL_HOSTILE_AS_TEXT in pprof(export(hostile, "pprof").path, "-tags")
    # The scope's blocks are large, so their stacks stand under it.
    path = export(hostile_scope, "pprof").path
    assert top(path, "inuse_space")[1][HOSTILE_AS_TEXT] == KEPT_BYTES
    assert top(path, "peak_space")[1][HOSTILE_AS_TEXT] == KEPT_BYTES + PASSING_BYTES
    assert top(path, "inuse_objects")[1][HOSTILE_AS_TEXT] == 3


def test_layers_stand_under_their_delegate(export, infer, model):
    run = infer(model("fused"))
    path = export(run, "pprof").path
    own, _ = top(path, "peak_space")
    assert sum(own.values()) == run.report["total"]["peak_bytes"]
    own, _ = top(path, "alloc_space", "-tagfocus=detail=packed_weights")
    assert own["CONV_2D_4"] == 4 * 128 * (9 * 192 + 1)
