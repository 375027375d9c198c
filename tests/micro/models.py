"""Writes models for TFLite Micro into a folder. Each stresses another part of its arena."""

import sys
from pathlib import Path

import numpy as np
from ai_edge_litert import schema_py_generated as schema

sys.path.insert(0, str(Path(__file__).parents[1] / "models"))
from graph import Graph, Model, Op, Type


def quantized(graph: Graph, name: str, shape: list[int], kind: int, channels: int = 0) -> int:
    """With channels, it is a constant that has a scale for each."""
    values = np.ones(shape, np.int32 if kind == Type.INT32 else np.int8)
    tensor = graph.tensor(name, shape, kind, graph.model.buffer(values) if channels else 0)
    scale = 0.25 if kind == Type.INT32 else 0.5
    graph.subgraph.tensors[tensor].quantization = schema.QuantizationParametersT(
        scale=[scale] * max(channels, 1), zeroPoint=[0] * max(channels, 1)
    )
    return tensor


def int8_convolutions(graph: Graph, side: int, depths: list[int]) -> None:
    x = quantized(graph, "image", [1, side, side, 4], Type.INT8)
    graph.subgraph.inputs.append(x)
    for index, depth in enumerate(depths):
        shape = [depth, 1, 1, graph.shape(x)[3]]
        kernel = quantized(graph, "kernel", shape, Type.INT8, depth)
        bias = quantized(graph, "bias", [depth], Type.INT32, depth)
        y = quantized(graph, f"conv{index}", [1, side, side, depth], Type.INT8)
        x = graph.node(Op.CONV_2D, [x, kernel, bias], y, schema.Conv2DOptionsT(0, 1, 1))
    graph.output(x)


def convolutions(graph: Graph) -> None:
    """Its head sets the size."""
    int8_convolutions(graph, 16, [8, 64, 32])


def many_channels(graph: Graph) -> None:
    """The copies of its zero points, while it is prepared, set the size."""
    int8_convolutions(graph, 1, [500])


def chain(graph: Graph) -> None:
    """It has many small tensors, so the planner's room sets the size."""
    x = graph.input("x", [1, 4])
    for index in range(40):
        x = graph.elementwise(Op.ADD if index % 2 else Op.MUL, f"y{index}", x, x)
    graph.output(x)


def large(graph: Graph) -> None:
    """glibc unmaps a model of this size when it is freed, which is before its arena."""
    weights = graph.constant("weights", graph.model.weights([600, 512], 512))
    graph.output(graph.dense("y", graph.input("x", [1, 512]), weights))


def stateful(graph: Graph, width: int = 8) -> None:
    """An SVDF has a variable tensor, and a scratch buffer with a float for each filter."""
    filters, memory = 24, 5
    x = graph.input("x", [1, width])
    features = graph.constant("features", graph.model.weights([filters, width], width))
    times = graph.constant("times", graph.model.weights([filters, memory], memory))
    bias = graph.constant("bias", graph.model.weights([filters], 1))
    state = graph.tensor("state", [1, filters * memory])
    graph.subgraph.tensors[state].isVariable = True
    y = graph.tensor("y", [1, filters])
    graph.output(graph.node(Op.SVDF, [x, features, times, bias, state], y, schema.SVDFOptionsT(1)))


def wide_stateful(graph: Graph) -> None:
    """Its input overwrites all that Micro has noted of its scratch buffer."""
    stateful(graph, 1000)


def resource(graph: Graph) -> None:
    """It adds its input to a resource variable."""
    x = graph.input("x", [1, 100])
    handle = graph.tensor("handle", [], Type.RESOURCE)
    graph.node(Op.VAR_HANDLE, [], handle, schema.VarHandleOptionsT("", "sum"))
    graph.node(Op.ASSIGN_VARIABLE, [handle, x], x)
    graph.subgraph.operators[-1].outputs = []
    read = graph.node(Op.READ_VARIABLE, [handle], graph.tensor("read", [1, 100]))
    graph.output(graph.elementwise(Op.ADD, "y", read, x))


if __name__ == "__main__":
    for build in (convolutions, many_channels, chain, large, stateful, wide_stateful, resource):
        model = Model()
        build(model.graph())
        Path(sys.argv[1], f"{build.__name__}.tflite").write_bytes(model.serialize())
