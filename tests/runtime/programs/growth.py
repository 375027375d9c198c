"""Programs that grow, or only seem to. What each keeps follows from its arguments."""

import collections
import ctypes
import functools
import itertools
import mmap
import os
import random
import resource
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import infer
import measure
import numpy as np

measure.libc.malloc.restype = ctypes.c_void_p


class Request:
    """Only the collector can free it."""

    def __init__(self):
        self.itself, self.body = self, bytes(20_000)


def service(model, case, invokes, seed=0):
    """The growth of the anonymous memory, per invoke."""
    random.seed(seed)
    interpreter = infer.load(model)
    output = interpreter.get_output_details()[0]["index"]
    lookup = functools.lru_cache(128)(lambda key: bytes(1000 + key * 37 % 20_000))
    kept, latest, steps = [], [None], itertools.count()

    def batch():
        kept.append(np.zeros(1000, np.float32))
        if len(kept) == 100:
            kept.clear()

    def beside_input():
        latest[0] = bytes(random.randint(50_000, 500_000))
        kept.append(np.zeros(1000, np.float32))

    act = {
        "ok_batch": batch,
        "ok_cycles": Request,
        "ok_lru": lambda: lookup(random.randrange(100_000)),
        "leak_plain": lambda: kept.append(np.zeros(1000, np.float32)),
        "leak_beside_input": beside_input,
        "leak_outputs": lambda: kept.append(interpreter.get_tensor(output)),
        "leak_small_objects": lambda: kept.append([{"score": n / 7} for n in range(32)]),
        "leak_reference": lambda: ctypes.pythonapi.Py_IncRef(ctypes.py_object(os.urandom(400))),
        "leak_seldom": lambda: next(steps) % 1000 or measure.libc.malloc(24),
        "leak_pointer": lambda: kept.append(None),
    }[case]
    interpreter.invoke()
    before = measure.anonymous()
    for _ in range(invokes):
        interpreter.invoke()
        act()
    return (measure.anonymous() - before) / invokes


def forgetting_interpreters(model, loads, invokes):
    """The heap's growth for each."""
    forgotten, heap = [], []
    for _ in range(loads):
        forgotten.append(infer.load(model))
        infer.run(forgotten[-1], invokes)
        heap.append(measure.heap())
    return (heap[-1] - heap[0]) / (loads - 1)


def pool(model, interpreters, invokes, trials):
    for _ in range(trials):
        infer.run(infer.load(model))
    built = []
    for _ in range(interpreters):
        built.append(infer.load(model))
        infer.run(built[-1])
    for interpreter in itertools.islice(itertools.cycle(built), invokes):
        interpreter.invoke()


def keeping_models(model, loads, invokes, is_lost=False, others=0):
    kept = [infer.load(model) for _ in range(others)]
    for _ in range(loads):
        content = Path(model).read_bytes()
        infer.run(infer.load(content), invokes)
        kept.append(measure.libc.malloc(len(content)) if is_lost else content)


def swapping_models(model, loads, threads):
    """Loads the new, then drops the old. Gives what malloc_trim returns to the kernel."""
    current = [None]

    def swap():
        new = infer.load(model)
        infer.run(new)
        current[0] = new

    infer.import_runtime()
    workers = [ThreadPoolExecutor(1) for _ in range(threads)]
    for turn in range(loads):
        workers[turn % threads].submit(swap).result()
    before = measure.anonymous()
    measure.settle()
    return before - measure.anonymous()


def tiny_blocks(model, count):
    """strdup of nothing takes 1 byte, and 32 of glibc's heap."""
    interpreter = infer.load(model)
    collections.deque(map(measure.libc.strdup, itertools.repeat(b"", count)), 0)
    infer.run(interpreter, 20)


def losing_frames(model, invokes, frames, frame_bytes, pause):
    """Every frame after those invokes is rejected, and lost."""
    interpreter = infer.load(model)
    infer.run(interpreter, invokes)
    for _ in range(frames):
        measure.libc.malloc(frame_bytes)
        measure.pass_time(pause)


def other_work_at_the_end(model):
    infer.run(infer.load(model), 50)
    for name in ("asyncio", "decimal", "email.message", "http.server", "unittest", "xml.dom"):
        __import__(name)
        measure.pass_time(0.01)
    measure.pass_time(0.3)


def queueing(model, frames, is_killed):
    """Two frames come for each that is done, and the rest are worked off at the end."""
    interpreter, queue = infer.load(model), collections.deque()
    for _ in range(frames // 2):
        queue.extend(bytearray(200_000) for _ in range(2))
        queue.popleft()
        interpreter.invoke()
    if is_killed:
        os.kill(os.getpid(), 9)
    while queue:
        queue.popleft()
        interpreter.invoke()


def resizing(model, invokes, sides):
    interpreter = infer.load(model)
    for _ in range(invokes):
        for side in sides:
            interpreter.resize_tensor_input(0, [1, side, side, 16])
            interpreter.allocate_tensors()
        interpreter.invoke()


def resizing_once(model, invokes, side):
    interpreter = infer.load(model)
    interpreter.resize_tensor_input(0, [1, side, side, 16])
    interpreter.allocate_tensors()
    for _ in range(invokes):
        interpreter.invoke()


def set_paused(is_paused):
    ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_int).in_dll(ctypes.CDLL(None), "tfmon_api_v1")(
        is_paused
    )


def in_turns_of_pause(model, turns, window=None):
    """Keeps its results, or the last `window`. A turn is whether it is paused, and its invokes."""
    interpreter, kept = infer.load(model), collections.deque(maxlen=window)
    for is_paused, invokes in turns:
        set_paused(is_paused)
        for _ in range(invokes):
            interpreter.invoke()
            kept.append(bytearray(4000))


def resizing_in_a_pause(model, is_paused):
    interpreter = infer.load(model, builtin=True)
    for turn, side in enumerate((32, 256, 256, 16)):
        set_paused(is_paused and turn == 1)
        interpreter.resize_tensor_input(0, [1, side, side, 16])
        interpreter.allocate_tensors()
        interpreter.invoke()


def under_a_limit(model, limit):
    """Leaks 2 GB of address space, in 2 s. Returns how much of the limit is left."""
    resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
    interpreter = infer.load(model)
    for _ in range(2000):
        interpreter.invoke()
        kept = mmap.mmap(-1, 1 << 20, mmap.MAP_PRIVATE)
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(kept))
        measure.pass_time(0.001)
    return limit - int(Path("/proc/self/statm").read_text().split()[0]) * mmap.PAGESIZE
