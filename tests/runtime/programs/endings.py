"""Programs that end in different ways, hold memory outside the RSS, or start workers."""

import ctypes
import multiprocessing
import os
import sys
import tempfile
from multiprocessing.shared_memory import SharedMemory
from pathlib import Path

import infer
import measure
import numpy as np


def highest_rss():
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) * 1024


def served(model, invokes=20):
    interpreter = infer.load(model)
    infer.run(interpreter, invokes)
    return interpreter


def ending(model, way):
    """`way` is a statement."""
    kept = served(model)
    exec(way, {"os": os, "sys": sys, "libc": ctypes.CDLL(None), "infer": infer, "kept": kept})


def growing(model, piece_bytes, count):
    """Grows with no invokes, says how far, and is killed."""
    kept = [served(model, 1), [bytes([number % 7 + 1]) * piece_bytes for number in range(count)]]
    print(highest_rss(), flush=True)
    os.kill(os.getpid(), 9)
    return kept


def spike(model, spike_bytes):
    kept = served(model)
    np.ones(spike_bytes, np.uint8)
    infer.run(kept)
    return {"highest": highest_rss(), "anonymous": measure.anonymous()}


def leaking(model):
    interpreter, kept = served(model), []
    while True:
        kept.append(np.ones(500_000, np.uint8))
        infer.run(interpreter)


def shared_frames(model, count, frame_bytes):
    interpreter, frames = served(model), []
    try:
        for _ in range(count):
            frames.append(SharedMemory(create=True, size=frame_bytes))
            frames[-1].buf[:] = bytes([1]) * frame_bytes
            infer.run(interpreter)
            frames[-1].close()
        return sum(os.stat(f"/dev/shm/{frame.name}").st_blocks * 512 for frame in frames)
    finally:
        for frame in frames:
            frame.unlink()


def recording(model, megabytes):
    interpreter = served(model)
    with tempfile.TemporaryFile(dir=Path(model).parent) as file:
        for _ in range(megabytes):
            file.write(bytes(1_000_000))
            measure.pass_time(0.05)
            infer.run(interpreter)


def work(model, kept_bytes, all_have_run):
    interpreter, kept = infer.load(model), []
    for _ in range(299):
        if kept_bytes:
            kept.append(bytearray(kept_bytes))
        infer.run(interpreter)
    all_have_run.wait()
    # Their starts are by the real clock, and their ends by this one.
    measure.pass_time(600)
    infer.run(interpreter)


def pool(model, method, kept_bytes):
    """A parent that runs no model, and a worker for each size."""
    context = multiprocessing.get_context(method)
    barrier = context.Barrier(len(kept_bytes))
    workers = [context.Process(target=work, args=[model, size, barrier]) for size in kept_bytes]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    return [worker.pid for worker in workers]


def rewriting_parent(model, block_bytes):
    """Writes to all of a block that its worker has inherited."""
    block, (rewritten, tell) = np.ones(block_bytes, np.uint8), os.pipe()
    if not (child := os.fork()):
        interpreter = served(model)
        os.read(rewritten, 1)
        for _ in range(150):
            infer.run(interpreter)
            measure.pass_time(0.01)
        os._exit(0)
    block += 1
    os.write(tell, b".")
    os.waitpid(child, 0)
    return child
