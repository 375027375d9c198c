"""Layers and plans, against what follows from the models' shapes. These suit any runtime."""

import itertools
import json

import pytest
from ai_edge_litert import schema_py_generated as schema

from tests.fuzz import directory
from tests.runtime.reports import XNNPACK, one, select, total

FLOAT = 4
POINTER = 8
HELD = ["packed_bytes", "copy_bytes", "indirection_bytes", "operator_bytes"]


def packed(*kernel):
    """The kernel, and a bias for each output channel. Channels are multiples of every tile."""
    count = kernel[0]
    for side in kernel[1:]:
        count *= side
    return FLOAT * (count + kernel[0])


def pointers(side, taps):
    return pytest.approx(POINTER * taps * side * side, rel=0.02)


def alive(plan):
    return {
        tensor["tensor"]: tensor["bytes"] for tensor in plan["tensors"] if not tensor["scratch"]
    }


@pytest.fixture
def killed(start, model):
    def run(name, invokes, size=0, **options):
        return (
            start("layers.killed", model=model(name, size), invokes=invokes, **options)
            .wait()
            .report
        )

    return run


def test_fused_nodes_are_one_layer(loop):
    report = loop("fused").report
    layers = report["layers"]
    assert [(row["node"], row["nodes"], row["output"]) for row in layers] == [
        (0, [0], "narrow"),
        (1, [1, 2], "active"),
        (4, [3, 4], "deep"),
        (5, [5], "y"),
    ]
    assert {(row["name"], row["delegate_node"]) for row in layers} == {("CONV_2D", 6)}
    sizes = [packed(64, 64), packed(192, 64), packed(128, 3, 3, 192), packed(64, 128)]
    assert [row["packed_bytes"] for row in layers] == sizes
    assert layers[2]["weights_bytes"] == sizes[2] + FLOAT * 8
    assert [row["indirection_bytes"] for row in layers] == [0, 0, pointers(40, 9), 0]

    plan = one(report["plans"], kind="workspace")
    assert plan["fullest_node"] == 4
    assert alive(plan) == {"active": FLOAT * 1600 * 192, "deep": FLOAT * 1600 * 128}
    assert plan["fullest_bytes"] == total(plan["tensors"], "bytes") == layers[2]["alive_bytes"]
    assert plan["fullest_bytes"] + plan["waste_bytes"] == plan["bytes"]


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_each_layer_of_a_split_model_has_its_own_weights(killed, model, seed):
    with open(model("shuffled", seed), "rb") as file:
        graph = schema.ModelT.InitFromPackedBuf(file.read(), 0).subgraphs[0]
    report = killed("shuffled", 1, seed, threads=2)
    assert [row["node"] for row in report["layers"]] == list(range(len(graph.operators)))
    assert len(report["delegates"]) > 1
    for row, node in zip(report["layers"], graph.operators, strict=True):
        if row["name"] == "CUMSUM":
            assert (row["delegate_node"], row["packed_bytes"]) == (None, 0)
            continue
        assert row["packed_bytes"] == packed(*graph.tensors[node.inputs[1]].shape)
        delegate = one(report["delegates"], node=row["delegate_node"])
        assert row["node"] in delegate["replaced_nodes"]
    assert len(select(report["plans"], kind="workspace")) == 1


def test_nearly_all_of_the_delegates_bytes_have_a_layer_or_a_plan(killed):
    report = killed("mobilenet_v2", 1)
    held = total(select(report["ops"], name=XNNPACK), "live_bytes")
    workspace = one(report["plans"], kind="workspace")
    named = workspace["bytes"] + sum(total(report["layers"], key) for key in HELD)
    assert 0.99 * held < named <= held
    assert alive(workspace) == {
        "block_1/expand": FLOAT * 112 * 112 * 96,
        "block_1/depthwise": FLOAT * 56 * 56 * 96,
    }
    details = report["breakdown"]["details"]
    for detail, key in [("packed_weights", "packed_bytes"), ("indirection", "indirection_bytes")]:
        assert details[detail] == pytest.approx(total(report["layers"], key), rel=0.01)


def test_layers_and_plans_are_there_before_the_first_invoke(killed):
    report = killed("fused", 0)
    assert one(report["layers"], node=4)["packed_bytes"] == packed(128, 3, 3, 192)
    arena = one(report["plans"], kind="arena")
    assert alive(arena) == {"image": FLOAT * 1600 * 64, "y": FLOAT * 1600 * 64}
    assert None not in [tensor["offset"] for tensor in arena["tensors"]]


def test_a_sparse_kernel_has_a_dense_copy(loop):
    report = loop("sparse").report
    [layer] = report["layers"]
    assert (layer["nodes"], layer["copy_bytes"]) == ([0, 1], FLOAT * 512 * 512)
    assert layer["weights_bytes"] == FLOAT * (512 * 256 + 512)
    assert report["breakdown"]["details"]["weight_copies"] == pytest.approx(
        FLOAT * 512**2, rel=0.01
    )


def test_a_signature_that_is_never_prepared_has_its_packed_weights(loop):
    layers = loop("two_signatures").report["layers"]
    assert [(row["subgraph"], row["packed_bytes"]) for row in layers] == [
        (0, packed(1024, 1024)),
        (1, packed(1024, 1024)),
    ]


@pytest.mark.parametrize("sides", [[32, 96], [96, 48]])
def test_layers_follow_a_resize_and_the_plan_stays_the_largest(program, model, sides):
    report = program("layers.resized", model=model("conv"), sides=sides).report
    assert [row["indirection_bytes"] for row in report["layers"]] == [pointers(sides[-1], 9)] * 2
    assert alive(one(report["plans"], kind="workspace")) == {"first": FLOAT * 96 * 96 * 16}


def test_resizing_does_not_make_the_capture_grow(program, model):
    def size_after(count):
        sides = list(itertools.islice(itertools.cycle([16, 24]), count))
        env = {"TFMON_BUFFER_EVENTS": 0}
        run = program("layers.resized", model=model("conv"), sides=sides, env=env)
        tables = directory.read(directory.plain(run.capture.read_bytes()))
        return {
            table.name: len(table.items()) for table in tables if table.name in ("layers", "placed")
        }

    assert size_after(40) == size_after(8)


def test_a_loops_body_is_described_though_it_is_prepared_on_every_step(loop):
    report = loop("while_growing").report
    assert one(report["layers"], output="while/matmul")["packed_bytes"] == packed(32, 32)
    plan = one(report["plans"], subgraph=2, kind="arena")
    assert one(plan["tensors"], tensor="while/concat")["bytes"] == FLOAT * 32 * (1 + 20)


def test_builtin_kernels_have_their_scratch_and_copies(loop):
    first = loop("conv", builtin=True).report["layers"][0]
    assert (first["delegate_node"], first["packed_bytes"]) == (None, 0)
    assert first["weights_bytes"] == FLOAT * (16 * 9 * 16 + 16)
    # Each kernel either unfolds its input or transposes its weights.
    assert (
        first["scratch_bytes"] == FLOAT * 32 * 32 * 9 * 16
        or first["copy_bytes"] == FLOAT * 16 * 9 * 16
    )

    report = loop("fp16", builtin=True).report
    assert one(report["layers"], name="DEQUANTIZE")["copy_bytes"] == FLOAT * 2048**2
    assert alive(one(report["plans"], kind="persistent")) == {"kernel": FLOAT * 2048**2}


@pytest.mark.parametrize("is_preserved", [False, True])
def test_preserved_tensors_explain_the_arena(loop, is_preserved):
    options = {"experimental_preserve_all_tensors": is_preserved}
    report = loop("dense", builtin=True, **options).report
    arena = one(report["plans"], kind="arena")
    assert arena["preserved"] == is_preserved
    assert arena["fullest_bytes"] == FLOAT * 512 * (17 if is_preserved else 3)
    assert arena["waste_bytes"] <= 128
    assert one(report["arenas"], subgraph=0)["tensors_alive"] == len(arena["tensors"])


def test_a_model_beside_another_form_of_it(loop, tfmon):
    before, after = loop("fp16", builtin=True), loop("fp16")
    rows = json.loads(tfmon("diff", before.capture, after.capture, "--json").stdout)["layers"]
    layer = one(rows, name="FULLY_CONNECTED")
    assert (layer["before"]["packed_bytes"], layer["after"]["packed_bytes"]) == (
        0,
        packed(2048, 2048),
    )
    assert one(rows, name="DEQUANTIZE")["only_in"] == "before"


def test_the_first_screen_names_the_largest_layer_and_flags_choose_rows(loop, tfmon):
    run = loop("mobilenet_v2")
    first_screen = run.first_screen
    assert "FULLY_CONNECTED_63" in first_screen and f"{XNNPACK}Init" not in first_screen

    def nodes(*flags):
        result = tfmon("report", run.capture, "--json", "--table", "layers", *flags)
        return [row["node"] for row in json.loads(result.stdout)["layers"]]

    assert nodes("--sort", "packed_bytes", "--limit", "2") == [63, 61]
    assert nodes("--op", "BLOCK_1/") == [3, 4, 5]
