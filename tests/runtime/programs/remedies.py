"""Runs a model with or without each remedy, and says how much memory that took."""

import ctypes
import gc
import os
import sys
import zlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import infer
import numpy as np


def memory():
    lines = Path("/proc/self/smaps_rollup").read_text().splitlines()[1:]
    fields = {line.split(":")[0]: int(line.split()[1]) * 1024 for line in lines}
    return np.array([fields["Rss"], fields["Anonymous"]])


def fill(interpreter):
    for detail in interpreter.get_input_details():
        interpreter.tensor(detail["index"])()[...] = 1


def serve(model, code="", as_buffer=False, compiled=False, **options):
    """The RSS and anonymous memory at the end, and their growth.

    `code` loads the model in the program's place. With `compiled` the program uses CompiledModel.
    """
    infer.import_runtime()
    before, names = memory(), {}
    exec(code, names)
    if compiled and not code:
        from ai_edge_litert.compiled_model import CompiledModel

        names["model"] = CompiledModel.from_file(model)
    if "model" in names:
        buffers = names["model"].create_input_buffers(0), names["model"].create_output_buffers(0)
        for _ in range(3):
            names["model"].run_by_index(0, *buffers)
    else:
        source = Path(model).read_bytes() if as_buffer else model
        interpreter = names.get("interpreter") or infer.load(source, **options)
        for _ in range(3):
            fill(interpreter)
            interpreter.invoke()
    return {"end": memory().tolist(), "growth": (memory() - before).tolist()}


def fragmenting(model):
    """Frees 40 MB of small blocks that lie below one that it keeps."""
    libc = ctypes.CDLL(None)
    libc.malloc.restype = ctypes.c_void_p
    blocks = [ctypes.c_void_p(libc.malloc(20_000)) for _ in range(2001)]
    for block in blocks:
        ctypes.memset(block, 1, 20_000)
    for block in blocks[:-1]:
        libc.free(block)
    return serve(model)


def checksum(interpreter, seed=0):
    for detail in interpreter.get_input_details():
        np.random.default_rng(seed).random(dtype="f4", out=interpreter.tensor(detail["index"])())
    interpreter.invoke()
    return zlib.crc32(interpreter.tensor(interpreter.get_output_details()[0]["index"])())


def upheavals(model):
    """The outputs' checksums through racing loads, resizes, a fork and reloads."""
    with ThreadPoolExecutor(3) as pool:
        loaded = list(pool.map(infer.load, [model, model, Path(model).read_bytes()]))
    sums = [checksum(interpreter) for interpreter in loaded]
    [given] = loaded[0].get_input_details()
    for batch in (3, 1, 4):
        loaded[0].resize_tensor_input(given["index"], [batch, *given["shape"][1:]])
        loaded[0].allocate_tensors()
        sums.append(checksum(loaded[0]))
    if not (child := os.fork()):
        os._exit((checksum(loaded[1]) + checksum(infer.load(model))) % 256)
    sums.append(os.waitpid(child, 0)[1])
    sums += [checksum(infer.load(model)) for _ in range(5)]
    maps = Path("/proc/self/maps").read_text()
    return {"sums": sums, "mapped_files": maps.count("-weights\n")}


def repeat(model, is_random=False, as_buffer=False, shape=None):
    """Three invokes, on the same inputs in every run unless `is_random`."""
    interpreter = infer.load(Path(model).read_bytes() if as_buffer else model)
    if shape:
        interpreter.resize_tensor_input(interpreter.get_input_details()[0]["index"], shape)
        interpreter.allocate_tensors()
    for seed in range(3):
        checksum(interpreter, None if is_random else seed)
    return memory().tolist()


def workers(model, count, is_shared, threads=1, cleans_up=False, models=None):
    """The PSS of a parent and its workers, which load the model before the fork or after.

    With `cleans_up` the workers inherit many objects, and end by Python's own exit. `models`
    gives each worker one of its own.
    """
    infer.import_runtime()
    objects = [[] for _ in range(1_000_000 if cleans_up else 0)]
    # They outlive the exit, whose collections write to each, as they do to a service's modules.
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(objects))
    gc.collect()
    loaded = infer.load(model) if is_shared else None
    (done, tell_done), (go, tell_go) = os.pipe(), os.pipe()
    children = []
    for path in models or [model] * count:
        if not (child := os.fork()):
            interpreter = loaded or infer.load(path, threads=threads)
            infer.run(interpreter, 20)
            os.write(tell_done, b".")
            os.read(go, 1)
            if cleans_up:
                sys.exit()
            os._exit(0)
        children.append(child)
    for _ in children:
        os.read(done, 1)
    anonymous = files = 0
    for pid in (os.getpid(), *children):
        lines = Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines()[1:]
        sizes = {line.split()[0]: int(line.split()[1]) * 1024 for line in lines}
        anonymous += sizes["Pss_Anon:"]
        # Not Pss_File, which falls with each unrelated process that maps the same libraries.
        files = max(files, sizes["Rss:"] - sizes["Anonymous:"])
    os.write(tell_go, b"." * count)
    for child in children:
        os.waitpid(child, 0)
    return {"end": [0, anonymous], "pss": anonymous + files}
