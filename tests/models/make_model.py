"""Writes a model with seeded random weights.

make_model.py mobilenet_v2 model.tflite
make_model.py chain model.tflite --size 50000
"""

import argparse
import inspect
from collections.abc import Callable
from pathlib import Path

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from graph import Activation, Graph, Model, Op, Type

# Markup, CSV and spreadsheet syntax, terminal escapes, format strings, a path and broken UTF-8.
HOSTILE = b'=1+1,"</script><img src=x onerror=alert(1)>\x1b[31m\n\t%s%n{}../\\\xff\xc3\xa9'

# Expansion, output channels, repeats and first stride, from table 2 of the MobileNetV2 paper.
BOTTLENECKS = [
    (1, 16, 1, 1),
    (6, 24, 2, 2),
    (6, 32, 3, 2),
    (6, 64, 4, 2),
    (6, 96, 3, 1),
    (6, 160, 3, 2),
    (6, 320, 1, 1),
]


def bottleneck(graph: Graph, name: str, x: int, expansion: int, channels: int, stride: int) -> int:
    y = x if expansion == 1 else graph.conv(f"{name}/expand", x, graph.shape(x)[3] * expansion, 1)
    y = graph.depthwise(f"{name}/depthwise", y, stride)
    y = graph.conv(f"{name}/project", y, channels, 1, relu6=False)
    if graph.shape(y) != graph.shape(x):
        return y
    return graph.elementwise(Op.ADD, f"{name}/add", x, y, options=schema.AddOptionsT())


def classify(graph: Graph, image: int) -> None:
    x = graph.conv("stem", image, 32, 3, stride=2)
    blocks = [
        (expansion, channels, stride if repeat == 0 else 1)
        for expansion, channels, repeats, stride in BOTTLENECKS
        for repeat in range(repeats)
    ]
    for number, block in enumerate(blocks):
        x = bottleneck(graph, f"block_{number}", x, *block)
    x = graph.conv("head", x, 1280, 1)
    axes = graph.constant("pool/axes", np.array([1, 2], np.int32))
    x = graph.node(Op.MEAN, [x, axes], graph.tensor("pool", [1, 1280]), schema.ReducerOptionsT())
    kernel = graph.constant("logits/kernel", graph.model.weights([1000, 1280], 1280))
    x = graph.dense("logits", x, kernel)
    graph.output(graph.elementwise(Op.SOFTMAX, "classes", x, options=schema.SoftmaxOptionsT(1.0)))


def mobilenet_v2(model: Model, size: int = 224) -> None:
    """MobileNetV2 in fp32, with 14 MB of weights, for images of SIZE x SIZE."""
    graph = model.graph()
    classify(graph, graph.input("image", [1, size, size, 3]))


def mobilenet_v2_u8(model: Model, size: int = 224) -> None:
    """The same with an input of bytes, which MediaPipe takes without metadata."""
    graph = model.graph()
    pixels = graph.input("pixels", [1, size, size, 3], Type.UINT8)
    classify(graph, graph.elementwise(Op.CAST, "image", pixels))


def chain(model: Model, size: int = 100) -> None:
    """SIZE nodes in a row, SIN and COS by turns, on 16 floats."""
    graph = model.graph()
    x = graph.input("x", [16])
    for number in range(size):
        x = graph.elementwise(Op.COS if number % 2 else Op.SIN, f"t{number}", x)
    graph.output(x)


def dense(model: Model, size: int = 16) -> None:
    """SIZE fully connected layers of 512 x 512, each with 1 MiB of weights."""
    graph = model.graph()
    x = graph.input("x", [1, 512])
    for number in range(size):
        kernel = graph.constant(f"dense_{number}/kernel", model.weights([512, 512], 512))
        x = graph.dense(f"dense_{number}", x, kernel, Activation.RELU)
    graph.output(x)


def wide(model: Model, size: int = 1024) -> None:
    """Two small layers around a 64 x SIZE hidden tensor, with a signature."""
    graph = model.graph()
    x = graph.input("x", [64, 16])
    x = graph.dense("hidden", x, graph.constant("up", model.weights([size, 16], 16)))
    graph.output(graph.dense("y", x, graph.constant("down", model.weights([16, size], size))))
    model.signature("serving_default", graph)


def conv(model: Model, size: int = 32) -> None:
    """Two 3 x 3 convolutions on SIZE x SIZE x 16. The input can be resized."""
    graph = model.graph()
    x = graph.input("image", [1, size, size, 16])
    graph.output(graph.conv("second", graph.conv("first", x, 16, 3), 16, 3))
    for tensor in graph.subgraph.tensors:
        if not tensor.buffer:
            tensor.shapeSignature = [1, -1, -1, 16]


def pointwise(model: Model, size: int = 256) -> None:
    """Seven 1 x 1 convolutions on SIZE x SIZE, for which an old planner reuses too little."""
    graph = model.graph()
    x = graph.input("image", [1, size, size, 4])
    for number, channels in enumerate([32] * 6 + [4]):
        x = graph.conv(f"conv_{number}", x, channels, 1)
    graph.output(x)


def fp16(model: Model, size: int = 2048) -> None:
    """One SIZE x SIZE layer, whose weights are stored in fp16."""
    graph = model.graph()
    x = graph.input("x", [1, size])
    stored = graph.constant("kernel/fp16", model.weights([size, size], size).astype(np.float16))
    kernel = graph.node(Op.DEQUANTIZE, [stored], graph.tensor("kernel", [size, size]), version=3)
    graph.output(graph.dense("y", x, kernel))


def two_signatures(model: Model, size: int = 1024) -> None:
    """Signatures `one` and `batch`, which share one SIZE x SIZE buffer of weights."""
    shared = model.buffer(model.weights([size, size], size))
    for key, rows in (("one", 1), ("batch", 8)):
        graph = model.graph(key)
        x = graph.input("x", [rows, size])
        graph.output(graph.dense("y", x, graph.tensor("kernel", [size, size], buffer=shared)))
        model.signature(key, graph)


def custom(model: Model, size: int = 1) -> None:
    """SIN, then SIZE nodes of the custom op `Probe`, then COS."""
    graph = model.graph()
    x = graph.elementwise(Op.SIN, "sin", graph.input("x", [16]))
    for number in range(size):
        x = graph.elementwise("Probe", f"probe_{number}", x)
    graph.output(graph.elementwise(Op.COS, "cos", x))


def strings(model: Model, size: int = 1000) -> None:
    """GATHER of SIZE strings, from an input of two."""
    graph = model.graph()
    words = graph.input("words", [2], Type.STRING)
    indices = graph.constant("indices", np.arange(size, dtype=np.int32) % 2)
    picked = graph.tensor("picked", [size], Type.STRING)
    graph.output(graph.node(Op.GATHER, [words, indices], picked, schema.GatherOptionsT()))


def failing(model: Model, size: int = 16) -> None:
    """GATHER from SIZE floats, at an index past their end: every invoke fails."""
    graph = model.graph()
    x = graph.elementwise(Op.SIN, "sin", graph.input("x", [size]))
    index = graph.constant("index", np.array([size], np.int32))
    graph.output(graph.node(Op.GATHER, [x, index], graph.tensor("y", [1]), schema.GatherOptionsT()))


def hostile(model: Model, size: int = 4096) -> None:
    """A subgraph, arena tensors and a dynamic tensor, all with hostile names, on SIZE floats."""
    graph = model.graph(b"subgraph" + HOSTILE)
    x = graph.elementwise(Op.SIN, HOSTILE + b"x" * 5000, graph.input("x", [size]))
    x = graph.node(Op.WHERE, [x], graph.tensor(HOSTILE, [1, 1], Type.INT64), version=2)
    graph.output(graph.elementwise(Op.CAST, "y", x))  # Python cannot name a hostile output.


def hostile_op(model: Model, size: int = 4096) -> None:
    """The same, and a custom op with a hostile name, which the host must register."""
    hostile(model, size)
    graph = model.graphs[0]
    graph.output(graph.elementwise(HOSTILE, "z", graph.subgraph.inputs[0]))


def composite(model: Model, size: int = 1024) -> None:
    """Two composite ops, each a SIZE x SIZE fully connected layer in a subgraph of its own."""
    main = model.graph()
    x = main.input("x", [1, size])
    no_attributes = [0, 0, 36, 1]  # An empty flexbuffer map.
    for index in (1, 2):
        layer = model.graph(f"layer{index}")
        weights = layer.constant("weights", model.weights([size, size], size))
        layer.output(layer.dense("y", layer.input("x", [1, size]), weights))
        x = main.elementwise(Op.STABLEHLO_COMPOSITE, f"y{index}", x)
        node = main.subgraph.operators[-1]
        node.builtinOptions2Type = schema.BuiltinOptions2.StableHLOCompositeOptions
        node.builtinOptions2 = schema.StableHLOCompositeOptionsT("test.layer", index, no_attributes)
    main.output(x)
    model.signature("run", main)


def fused(model: Model, size: int = 40) -> None:
    """Four convolutions on SIZE x SIZE, with a RELU and a PAD that XNNPACK fuses into them."""
    graph = model.graph()
    x = graph.conv("narrow", graph.input("image", [1, size, size, 64]), 64, 1, relu6=False)
    x = graph.conv("wide", x, 192, 1, relu6=False)
    x = graph.elementwise(Op.RELU, "active", x)
    margins = graph.constant("margins", np.array([[0, 0], [1, 1], [1, 1], [0, 0]], np.int32))
    x = graph.node(Op.PAD, [x, margins], graph.tensor("padded", [1, size + 2, size + 2, 192]))
    kernel = graph.constant("kernel", model.weights([128, 3, 3, 192], 1728))
    bias = graph.constant("bias", np.zeros(128, np.float32))
    options = schema.Conv2DOptionsT(schema.Padding.VALID, 1, 1)
    x = graph.node(
        Op.CONV_2D, [x, kernel, bias], graph.tensor("deep", [1, size, size, 128]), options
    )
    graph.output(graph.conv("y", x, 64, 1))


def shuffled(model: Model, size: int = 1) -> None:
    """Layers of 64 to 512 units, drawn with the seed SIZE. XNNPACK leaves each CUMSUM out."""
    random = np.random.default_rng(size)
    graph = model.graph()
    x = graph.input("x", [16, 64])
    for number in range(24):
        width, units = graph.shape(x)[1], 64 * int(random.integers(1, 9))
        x = graph.dense(
            f"dense_{number}", x, graph.constant("", model.weights([units, width], width))
        )
        if random.random() < 0.2:
            axis = graph.constant("axis", np.array(1, np.int32))
            x = graph.elementwise(
                Op.CUMSUM, f"sum_{number}", x, axis, options=schema.CumsumOptionsT()
            )
    graph.output(x)


def sparse(model: Model, size: int = 512) -> None:
    """One SIZE x SIZE layer, of whose weights every other column is stored."""
    graph = model.graph()
    x = graph.input("x", [1, size])
    values = model.buffer(model.weights([size, size // 2], size))
    stored = graph.tensor("kernel/sparse", [size, size], buffer=values)
    integers = schema.SparseIndexVector.Int32Vector
    starts = schema.Int32VectorT(list(range(0, size * size // 2 + 1, size // 2)))
    columns = schema.Int32VectorT(list(range(0, size, 2)) * size)
    dimensions = [
        schema.DimensionMetadataT(schema.DimensionType.DENSE, size),
        schema.DimensionMetadataT(
            schema.DimensionType.SPARSE_CSR, 0, integers, starts, integers, columns
        ),
    ]
    graph.subgraph.tensors[stored].sparsity = schema.SparsityParametersT([0, 1], None, dimensions)
    graph.output(graph.dense("y", x, graph.elementwise(Op.DENSIFY, "kernel", stored)))


def variable(model: Model, size: int = 512) -> None:
    """Assigns twice its SIZE x SIZE input to the resource variable `memory`."""
    graph = model.graph()
    x = graph.input("x", [size, size])
    options = schema.VarHandleOptionsT("", "memory")
    handle = graph.node(Op.VAR_HANDLE, [], graph.tensor("handle", [1], Type.RESOURCE), options)
    x = graph.elementwise(Op.ADD, "twice", x, x, options=schema.AddOptionsT())
    graph.node(Op.ASSIGN_VARIABLE, [handle, x], handle)
    graph.subgraph.operators[-1].outputs = []
    graph.output(graph.elementwise(Op.ADD, "y", x, x, options=schema.AddOptionsT()))


def cut(model: Model, size: int = 12) -> None:
    """SIZE slices in a row, of 4 MiB each. Their length is computed, so they are dynamic."""
    graph = model.graph()
    shape = [1, 16384, 64]
    x = graph.input("x", shape)
    begin = graph.constant("begin", np.zeros(3, np.int32))
    largest = graph.node(
        Op.REDUCE_MAX,
        [x, graph.constant("axes", np.arange(3, dtype=np.int32))],
        graph.tensor("largest", []),
        schema.ReducerOptionsT(),
    )
    zero = graph.node(Op.CAST, [largest], graph.tensor("zero", [], Type.INT32))
    whole = graph.constant("whole", np.array(shape, np.int32))
    length = graph.node(Op.SUB, [whole, zero], graph.tensor("length", [3], Type.INT32))
    for index in range(size):
        x = graph.node(Op.SLICE, [x, begin, length], graph.tensor(f"cut_{index}", shape))
        graph.subgraph.tensors[x].shapeSignature = [1, -1, 64]
    graph.output(x)


def described(model: Model, size: int = 4) -> None:
    """`dense`, with metadata that calls it "Bird calls"."""
    dense(model, size)
    builder = flatbuffers.Builder()
    name = builder.CreateString("Bird calls")
    builder.StartObject(1)
    builder.PrependUOffsetTRelativeSlot(0, name, 0)
    builder.Finish(builder.EndObject(), file_identifier=b"M001")
    model.metadata("TFLITE_METADATA", bytes(builder.Output()))


RECIPES: dict[str, Callable[..., None]] = {
    recipe.__name__: recipe
    for recipe in (
        mobilenet_v2,
        mobilenet_v2_u8,
        chain,
        dense,
        wide,
        conv,
        pointwise,
        fp16,
        two_signatures,
        custom,
        strings,
        failing,
        hostile,
        hostile_op,
        composite,
        fused,
        shuffled,
        sparse,
        variable,
        cut,
        described,
    )
}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__,
        epilog="\n".join(f"{name:16}{inspect.getdoc(recipe)}" for name, recipe in RECIPES.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("name", choices=RECIPES, metavar="NAME", help="one of the models below")
    parser.add_argument("output", type=Path)
    parser.add_argument("--size", type=int, help="each model has its own default")
    arguments = parser.parse_args()
    model = Model()
    RECIPES[arguments.name](model, *([arguments.size] if arguments.size else []))
    arguments.output.write_bytes(model.serialize())


if __name__ == "__main__":
    main()
