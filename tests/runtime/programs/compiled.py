"""LiteRT's CompiledModel API."""

import hashlib

import measure
import numpy as np
from ai_edge_litert.compiled_model import CompiledModel
from ai_edge_litert.cpu_options import CpuOptions
from ai_edge_litert.options import Options


def classify(model, invokes, weight_cache=""):
    cpu = CpuOptions(num_threads=1, xnnpack_weight_cache_path=weight_cache)
    compiled = CompiledModel.from_file(model, options=Options(cpu_options=cpu))
    inputs, outputs = compiled.create_input_buffers(0), compiled.create_output_buffers(0)
    inputs[0].write(np.random.default_rng(0).random([1, 224, 224, 3], np.float32))
    for _ in range(invokes):
        compiled.run_by_index(0, inputs, outputs)
    digest = hashlib.sha256(outputs[0].read(1000, np.float32).tobytes()).hexdigest()
    return {"digest": digest, "smaps": measure.smaps()}
