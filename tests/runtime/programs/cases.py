"""Memory problems that TFLite users report. Each returns what it measured of itself."""

import gc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import infer
import measure


def interpreter_per_call(model, calls, kept_bytes=0, **options):
    """The heap's growth per call."""
    content = Path(model).read_bytes()
    kept = []

    def heap_after(count):
        for _ in range(count):
            infer.run(infer.load(content, **options))
            if kept_bytes:
                kept.append(bytearray(kept_bytes))
        gc.collect()
        return measure.heap()

    before = heap_after(20)
    return (heap_after(calls) - before) / calls


def reload_in_threads(model, threads, reloads):
    """The growth of the heap and of RSS, with strictly one interpreter alive at a time."""
    content = Path(model).read_bytes()
    results = []

    def reload():
        interpreter = infer.load(content)
        infer.run(interpreter)
        results.append(bytearray(2000))  # Above the interpreter's blocks, so glibc cannot trim.

    reload()
    workers = [ThreadPoolExecutor(1) for _ in range(threads)]
    measure.settle()
    heap, anonymous = measure.heap(), measure.anonymous()
    for turn in range(reloads):
        workers[turn % threads].submit(reload).result()
    return {"heap": measure.heap() - heap, "anonymous": measure.anonymous() - anonymous}


def resize(model, sides, **options):
    """The heap after an invoke at each side."""
    interpreter = infer.load(model, **options)
    heap = []
    for side in sides:
        interpreter.resize_tensor_input(0, [1, side, side, 16])
        interpreter.allocate_tensors()
        infer.run(interpreter)
        heap.append(measure.heap())
    return heap


def weight_copies(model, copies, **options):
    """The heap with each further interpreter."""
    interpreters, heap = [], []
    for _ in range(copies):
        interpreters.append(infer.load(model, **options))
        infer.run(interpreters[-1])
        heap.append(measure.heap())
    return heap
