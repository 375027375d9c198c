"""language_model.py BUNDLE: decodes with LiteRT-LM, and prints the text.

LiteRT-LM maps its file privately, and writes the context's length over a prime that stands for it
in the model. This model has an op that reads one of those constants in every invoke.
"""

import json
import sys
from pathlib import Path

import litert_lm
import numpy as np
from litert_lm_builder import litertlm_builder

sys.path.append(str(Path(__file__).parents[2] / "models"))
from graph import Model, Op, Type, schema

CONTEXT, WIDTH, WORDS = 4099, 1024, 2048


def integers(graph, *values):
    return graph.constant(f"{len(graph.subgraph.tensors)}", np.array(values, np.int32))


def add_logits(graph, position):
    """Integer ops stay outside XNNPACK, and a builtin SLICE reads its size each time."""
    row = graph.tensor("row", [1, CONTEXT], Type.INT32)
    graph.node(Op.BROADCAST_TO, [position, integers(graph, 1, CONTEXT)], row, version=2)
    for width in (CONTEXT, 1):
        part = graph.tensor(f"first_{width}", [1, width], Type.INT32)
        row = graph.node(Op.SLICE, [row, integers(graph, 0, 0), integers(graph, 1, width)], part)
    table = graph.constant("table", graph.model.weights([256, WIDTH], 1))
    x = graph.node(
        Op.GATHER, [table, row], graph.tensor("x", [1, 1, WIDTH]), schema.GatherOptionsT()
    )
    kernel = graph.constant("kernel", graph.model.weights([WORDS, WIDTH], WIDTH))
    options = schema.FullyConnectedOptionsT(keepNumDims=True)
    logits = graph.tensor("logits", [1, 1, WORDS])
    return graph.node(Op.FULLY_CONNECTED, [x, kernel, -1], logits, options, version=5)


def add_signature(model, key, tokens):
    graph, cache_shape = model.graph(key), [1, CONTEXT, 1, 4]
    inputs = {name: graph.input(name, cache_shape) for name in ("kv_cache_k_0", "kv_cache_v_0")}
    outputs = {
        name: graph.node(
            Op.RESHAPE, [x, integers(graph, *cache_shape)], graph.tensor(f"{name}/new", cache_shape)
        )
        for name, x in inputs.items()
    }
    inputs["tokens"] = graph.input("tokens", [1, tokens], Type.INT32)
    inputs["input_pos"] = graph.input("input_pos", [tokens], Type.INT32)
    inputs["mask"] = graph.input("mask", [1, 1, tokens, CONTEXT])
    if key == "decode":
        outputs["logits"] = add_logits(graph, inputs["input_pos"])
    graph.subgraph.outputs = list(outputs.values())
    model.signature(key, graph, inputs, outputs)


def write_bundle(path):
    model = Model()
    add_signature(model, "decode", 1)
    add_signature(model, "prefill", 8)
    weights, tokenizer, metadata = map(path.with_suffix, (".tflite", ".json", ".pbtext"))
    weights.write_bytes(model.serialize())
    words = {"type": "WordLevel", "vocab": {f"w{n}": n for n in range(WORDS)}, "unk_token": "w0"}
    tokenizer.write_text(json.dumps({"pre_tokenizer": {"type": "Whitespace"}, "model": words}))
    metadata.write_text(
        "start_token { token_ids { ids: 1 } } stop_tokens { token_ids { ids: 2 } } "
        "llm_model_type { generic_model {} }"
    )
    bundle = litertlm_builder.LitertLmFileBuilder()
    bundle.add_llm_metadata(str(metadata))
    bundle.add_hf_tokenizer(str(tokenizer))
    bundle.add_tflite_model(str(weights), litertlm_builder.TfLiteModelType.PREFILL_DECODE)
    with path.open("wb") as file:
        bundle.build(file)


def main(path):
    if not Path(path).exists():
        write_bundle(Path(path))
    with (
        litert_lm.Engine(path, cache_dir=":nocache", max_num_tokens=256) as engine,
        engine.create_session(apply_prompt_template=False, max_output_tokens=6) as session,
    ):
        session.run_prefill(["w5 w6 w7"])
        print(session.run_decode())


main(*sys.argv[1:])
