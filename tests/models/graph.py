"""Builds .tflite files from LiteRT's own schema, without TensorFlow."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from numpy.typing import NDArray

Op = schema.BuiltinOperator
Type = schema.TensorType
Activation = schema.ActivationFunctionType
Name = str | bytes

EXTERNAL_ID = 0x80000001
TYPES = {"float32": Type.FLOAT32, "float16": Type.FLOAT16, "int32": Type.INT32}


class Model:
    """The parts that subgraphs share: operator codes, constant buffers and signatures."""

    def __init__(self) -> None:
        self.graphs: list[Graph] = []
        self._random = np.random.default_rng(1)
        self._codes: dict[tuple[int, Name | None, int], int] = {}
        self._model = schema.ModelT(
            version=3, operatorCodes=[], subgraphs=[], buffers=[schema.BufferT()], signatureDefs=[]
        )

    def graph(self, name: Name = "main") -> "Graph":
        subgraph = schema.SubGraphT(tensors=[], inputs=[], outputs=[], operators=[], name=name)
        self._model.subgraphs.append(subgraph)
        self.graphs.append(Graph(self, subgraph))
        return self.graphs[-1]

    def signature(
        self,
        key: str,
        graph: "Graph",
        inputs: dict[str, int] | None = None,
        outputs: dict[str, int] | None = None,
    ) -> None:
        """Exports these tensors by their names, or else the first input and output as x and y."""
        inputs = inputs or {"x": graph.subgraph.inputs[0]}
        outputs = outputs or {"y": graph.subgraph.outputs[0]}
        self._model.signatureDefs.append(
            schema.SignatureDefT(
                inputs=[schema.TensorMapT(*named) for named in inputs.items()],
                outputs=[schema.TensorMapT(*named) for named in outputs.items()],
                signatureKey=key,
                subgraphIndex=self.graphs.index(graph),
            )
        )

    def metadata(self, name: str, content: bytes) -> None:
        entry = schema.MetadataT(name, self.buffer(np.frombuffer(content, np.uint8)))
        self._model.metadata = [*(self._model.metadata or []), entry]

    def external(self, path: Path, values: NDArray[Any]) -> int:
        """Writes the model's one file of weights, and gives the id of its buffer."""
        values.tofile(path)
        groups = [schema.ExternalBufferGroupT(name) for name in ("", str(path))]
        self._model.externalBufferGroups = groups
        self._model.externalBuffers = [schema.ExternalBufferT(EXTERNAL_ID, 1, 0, values.nbytes, "")]
        return EXTERNAL_ID

    def weights(self, shape: Sequence[int], fan_in: int) -> NDArray[Any]:
        """Seeded, and scaled so that activations neither vanish nor saturate."""
        return self._random.standard_normal(shape, dtype=np.float32) * math.sqrt(2 / fan_in)

    def buffer(self, values: NDArray[Any]) -> int:
        self._model.buffers.append(schema.BufferT(data=values.reshape(-1).view(np.uint8)))
        return len(self._model.buffers) - 1

    def code(self, builtin: int, custom: Name | None, version: int) -> int:
        key = (builtin, custom, version)
        if key not in self._codes:
            self._codes[key] = len(self._codes)
            narrow = min(builtin, Op.PLACEHOLDER_FOR_GREATER_OP_CODES)
            self._model.operatorCodes.append(schema.OperatorCodeT(narrow, custom, version, builtin))
        return self._codes[key]

    def serialize(self) -> bytes:
        builder = flatbuffers.Builder()
        builder.Finish(self._model.Pack(builder), file_identifier=b"TFL3")
        return bytes(builder.Output())


class Graph:
    """One subgraph. Tensors are known by their index, and nodes are numbered as they are added."""

    def __init__(self, model: Model, subgraph: Any) -> None:
        self.model = model
        self.subgraph = subgraph

    def shape(self, tensor: int) -> list[int]:
        return list(self.subgraph.tensors[tensor].shape)

    def tensor(
        self, name: Name, shape: Sequence[int], kind: int = Type.FLOAT32, buffer: int = 0
    ) -> int:
        self.subgraph.tensors.append(schema.TensorT(list(shape), kind, buffer, name))
        return len(self.subgraph.tensors) - 1

    def input(self, name: Name, shape: Sequence[int], kind: int = Type.FLOAT32) -> int:
        tensor = self.tensor(name, shape, kind)
        self.subgraph.inputs.append(tensor)
        return tensor

    def output(self, tensor: int) -> None:
        self.subgraph.outputs.append(tensor)

    def constant(self, name: Name, values: NDArray[Any]) -> int:
        return self.tensor(name, values.shape, TYPES[values.dtype.name], self.model.buffer(values))

    def node(
        self,
        op: int | Name,
        inputs: Sequence[int],
        output: int,
        options: Any = None,
        version: int = 1,
    ) -> int:
        """Adds a builtin op by its code, or a custom op by its name. Returns `output`."""
        builtin, custom = (op, None) if isinstance(op, int) else (Op.CUSTOM, op)
        node = schema.OperatorT(self.model.code(builtin, custom, version), list(inputs), [output])
        if options is not None:
            node.builtinOptions = options
            node.builtinOptionsType = getattr(schema.BuiltinOptions, type(options).__name__[:-1])
        self.subgraph.operators.append(node)
        return output

    def elementwise(self, op: int | Name, name: Name, *inputs: int, options: Any = None) -> int:
        return self.node(op, inputs, self.tensor(name, self.shape(inputs[0])), options)

    def dense(self, name: str, x: int, weights: int, activation: int = Activation.NONE) -> int:
        y = self.tensor(name, [self.shape(x)[0], self.shape(weights)[0]])
        bias = self._bias(name, y)
        options = schema.FullyConnectedOptionsT(activation)
        return self.node(Op.FULLY_CONNECTED, [x, weights, bias], y, options)

    def conv(
        self, name: str, x: int, channels: int, size: int, stride: int = 1, relu6: bool = True
    ) -> int:
        depth = self.shape(x)[3]
        kernel = self.model.weights([channels, size, size, depth], size * size * depth)
        activation = Activation.RELU6 if relu6 else Activation.NONE
        options = schema.Conv2DOptionsT(schema.Padding.SAME, stride, stride, activation)
        return self._convolution(Op.CONV_2D, name, x, kernel, channels, options)

    def depthwise(self, name: str, x: int, stride: int) -> int:
        depth = self.shape(x)[3]
        kernel = self.model.weights([1, 3, 3, depth], 9)
        options = schema.DepthwiseConv2DOptionsT(
            schema.Padding.SAME, stride, stride, 1, Activation.RELU6
        )
        return self._convolution(Op.DEPTHWISE_CONV_2D, name, x, kernel, depth, options)

    def _convolution(
        self, op: int, name: str, x: int, kernel: NDArray[Any], channels: int, options: Any
    ) -> int:
        batch, height, width, _ = self.shape(x)
        sides = [math.ceil(side / options.strideW) for side in (height, width)]
        y = self.tensor(name, [batch, *sides, channels])
        inputs = [x, self.constant(f"{name}/kernel", kernel), self._bias(name, y)]
        return self.node(op, inputs, y, options)

    def _bias(self, name: str, y: int) -> int:
        return self.constant(f"{name}/bias", self.model.weights(self.shape(y)[-1:], 1000))
