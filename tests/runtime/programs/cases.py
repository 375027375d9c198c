"""Memory problems that TFLite users report. Each returns what it measured of itself."""

import atexit
import ctypes
import gc
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import infer
import measure

# Too large for Python's own pools, and too small for a mapping of its own.
BLOCK_BYTES = 100_000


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
    pins = {}

    def reload():
        interpreter = infer.load(content)
        infer.run(interpreter)
        # One a thread, above the interpreter's blocks, so that glibc cannot trim.
        pins.setdefault(threading.get_ident(), bytearray(2000))

    infer.import_runtime()  # TensorFlow's import keeps its callers' frames, and so their locals.
    reload()
    workers = [ThreadPoolExecutor(1) for _ in range(threads)]
    measure.settle()
    heap, anonymous = measure.heap(), measure.anonymous()
    for turn in range(reloads):
        workers[turn % threads].submit(reload).result()
    return {"heap": measure.heap() - heap, "anonymous": measure.anonymous() - anonymous}


def held_until_exit(model, held_bytes):
    """Frees its blocks only as it exits."""
    blocks = [bytearray(BLOCK_BYTES) for _ in range(held_bytes // BLOCK_BYTES)]
    measure.libc.malloc(BLOCK_BYTES + 1000)  # Above them for good, so glibc cannot trim.
    infer.run(infer.load(model), 20)
    atexit.register(blocks.clear)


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


def fine_tuned_pair(model):
    """Two models that share all but the last layer. Gives their outputs' digests."""
    original = Path(model).read_bytes()
    interpreter = infer.load(original, builtin=True)
    kernels = [d for d in interpreter.get_tensor_details() if d["name"].endswith("/kernel")]
    weights = interpreter.get_tensor(kernels[-1]["index"])
    del interpreter
    tuned = original.replace(weights.tobytes(), (weights / 2).tobytes())
    interpreters = [infer.load(content) for content in (original, tuned)]
    for interpreter in interpreters:
        infer.run(interpreter)
    return [infer.digest(interpreter) for interpreter in interpreters]


def calls_of_own_new(model, library):
    """How often ten invokes call the host's operator new."""
    calls = ctypes.CDLL(library).CallsOfOwnNew
    interpreter = infer.load(model, builtin=True)
    infer.run(interpreter)
    before = calls()
    infer.run(interpreter, 10)
    return calls() - before


def weight_copies(model, copies, **options):
    """The heap with each further interpreter."""
    interpreters, heap = [], []
    for _ in range(copies):
        interpreters.append(infer.load(model, **options))
        infer.run(interpreters[-1])
        heap.append(measure.heap())
    return heap
