"""host.py SETTINGS: runs models from Python, by itself or with a snippet, and prints the result.

SETTINGS is a JSON object of main's arguments. A snippet runs in an empty namespace.
"""

import importlib
import json
import os
import re
import sys
import zlib
from pathlib import Path

import numpy as np


def load(path, module, threads, builtin=False, as_buffer=False):
    runtime = importlib.import_module(module)
    if module.endswith("compiled_model"):
        options = runtime.Options(cpu_options=runtime.CpuOptions(num_threads=threads))
        return runtime.CompiledModel.from_file(os.fsencode(path), options=options)
    kinds = runtime.OpResolverType
    # By a descriptor, since no release's Interpreter takes every name that a file can have.
    with open(path, "rb") as file:
        interpreter = runtime.Interpreter(
            model_path=None if as_buffer else f"/proc/self/fd/{file.fileno()}",
            model_content=file.read() if as_buffer else None,
            num_threads=threads,
            experimental_op_resolver_type=(
                kinds.BUILTIN_WITHOUT_DEFAULT_DELEGATES if builtin else kinds.AUTO
            ),
        )
    interpreter.allocate_tensors()
    return interpreter


def ramp(count):
    return (np.arange(count, dtype=np.float32) % 251) / np.float32(251)


def infer(model):
    """The first output, and whatever must stay alive for the memory to be that of a service."""
    if hasattr(model, "invoke"):
        [given], [result] = model.get_input_details(), model.get_output_details()
        for _ in range(2):
            model.set_tensor(given["index"], ramp(np.prod(given["shape"])).reshape(given["shape"]))
            model.invoke()
        return model.get_tensor(result["index"]).ravel(), None
    inputs, outputs = model.create_input_buffers(0), model.create_output_buffers(0)
    inputs[0].write(ramp(np.prod(inputs[0].get_tensor_details()["shape"])))
    for _ in range(2):
        model.run_by_index(0, inputs, outputs)
    count = np.prod(outputs[0].get_tensor_details()["shape"])
    return outputs[0].read(count, np.float32), (inputs, outputs)


def resident_file_bytes():
    """As in host.h: those of the models and their caches."""
    total = 0
    with open("/proc/self/smaps", "rb") as smaps:
        for line in smaps:
            key, size, *_ = line.split()
            if not key.endswith(b":"):
                is_counted = re.search(rb"\.tflite|\.xnnpack_cache|-weights$", line)
            elif is_counted and key in (b"Rss:", b"Anonymous:"):
                total += int(size) * (1024 if key == b"Rss:" else -1024)
    return total


def main(models, module, threads, loads=""):
    """Each model is a path, or an object of load's arguments."""
    models = [model if isinstance(model, dict) else {"path": model} for model in models]
    if loads:
        names = {}
        exec(loads, names)
        if "load_model" in names:
            loaded = [names["load_model"](models[0]["path"])]
        else:
            prefixes = ("model", "interpreter")
            loaded = [value for name, value in names.items() if name.startswith(prefixes)]
    else:
        loaded = [load(**{"module": module, "threads": threads} | model) for model in models]
    results = [infer(model) for model in loaded]
    status = dict(re.findall(r"(\w+:)\s+(\d+)", Path("/proc/self/status").read_text()))
    return {
        "outputs": [zlib.crc32(output.tobytes()) for output, _ in results],
        "largest_values": [float(output.max()) for output, _ in results],
        "threads": int(status["Threads:"]),
        "rss": int(status["RssAnon:"]) * 1024 + resident_file_bytes(),
        "anonymous": int(status["RssAnon:"]) * 1024,
    }


print(json.dumps(main(**json.loads(sys.argv[1]))))
