"""Programs whose memory the kernel knows better than any count of blocks."""

import ctypes
import json
import mmap
import multiprocessing
import os
import random
import subprocess
import sys
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import measure

MAIN = Path(__file__).with_name("main.py")


def loaded(model, **options):
    """NumPy and the runtime are imported here, so that a process without them stays small."""
    import infer

    interpreter = infer.load(model, **options)
    infer.run(interpreter, 3)
    return interpreter


def proportional(pid):
    """The process's share of the pages that the kernel cannot drop."""
    lines = Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines()
    fields = dict(line.split(":") for line in lines[1:])
    return int(fields["Pss_Anon"].split()[0]) * 1024


def steady(model, objects=0, array_bytes=0, spike_bytes=0, **options):
    interpreter = loaded(model, **options)
    kept = [{"id": number, "name": f"class {number}"} for number in range(objects)]
    kept.append(b"x" * array_bytes)
    assert len(b"x" * spike_bytes) == spike_bytes
    for _ in range(20):
        interpreter.invoke()
    return measure.anonymous()


def growing(model, way, invokes, step_bytes, folder=None):
    """Keeps `step_bytes` at each invoke, in a way that no counted block shows."""
    interpreter = loaded(model)
    libc = ctypes.CDLL("libc.so.6")
    libc.malloc.restype = ctypes.c_void_p
    data = b"x" * step_bytes
    pool = mmap.mmap(
        -1, invokes * step_bytes, mmap.MAP_SHARED if way == "shared" else mmap.MAP_PRIVATE
    )
    measure.libc.malloc.restype = ctypes.c_void_p
    ring = measure.libc.malloc(invokes * step_bytes if way == "ring" else 0)
    measure.libc.shmat.restype = ctypes.c_void_p

    def keep_segment(_):
        segment = measure.libc.shmget(0, ctypes.c_size_t(step_bytes), 0o600)
        ctypes.memset(measure.libc.shmat(segment, None, 0), 1, step_bytes)
        measure.libc.shmctl(segment, 0, None)

    ways = {
        "segments": keep_segment,
        "pool": lambda _: pool.write(data),
        "shared": lambda _: pool.write(data),
        "bypass": lambda _: ctypes.memset(libc.malloc(step_bytes), 1, step_bytes),
        "untouched": lambda _: measure.libc.malloc(step_bytes),
        "ring": lambda step: ctypes.memset(ring + step * step_bytes, 1, step_bytes),
        "files": lambda step: Path(folder, str(step)).write_bytes(data),
        "one file": lambda _: Path(folder, "latest").write_bytes(data),
        "helpers": lambda step: subprocess.run(
            ["sh", "-c", f"cat >{folder}/{step}"], input=data, check=True
        ),
    }
    for step in range(invokes):
        interpreter.invoke()
        ways[way](step)
        measure.pass_time(0.001)


def small_objects(model, invokes, traces=False):
    """Gives the bytes for each invoke, if it traces."""
    interpreter, results = loaded(model), {}
    if traces:
        tracemalloc.start()
    for step in range(invokes):
        interpreter.invoke()
        results[f"id{step}"] = {"label": f"class{step}", "box": [step / 2, step / 3, step / 5]}
    return tracemalloc.get_traced_memory()[0] / invokes


def late_thread(model):
    interpreter, done = loaded(model), threading.Event()
    for step in range(600):
        interpreter.invoke()
        if step == 300:
            threading.Thread(target=done.wait).start()
    done.set()


def filling_pool(model):
    local = threading.local()

    def serve(gate):
        if not hasattr(local, "interpreter"):
            local.interpreter = loaded(model)
        gate.wait()
        local.interpreter.invoke()

    with ThreadPoolExecutor(16) as pool:
        for clients in range(1, 17):
            for _ in range(240 // clients):
                list(pool.map(serve, [threading.Barrier(clients)] * clients))


def busy_service(model, requests):
    """Serves requests of random sizes, and waits for a line in the middle of every fiftieth."""
    interpreter, sizes, kept = loaded(model), random.Random(1), []
    for number in range(requests):
        largest = 3_000_000 if number < requests // 2 else 6_000_000
        kept = [b"x" * sizes.randrange(largest)]
        interpreter.invoke()
        for _ in range(8):
            measure.pass_time(0.002)
            kept.append(b"x" * 400_000)
        if number % 50 == 49:
            print(flush=True)
            input()
        kept.clear()


def work(model, interpreter, ready, done):
    interpreter = interpreter or loaded(model)
    for _ in range(20):
        interpreter.invoke()
        measure.pass_time(0.1)
    ready.wait()
    done.wait()


def workers(model, count, loads_first=False, table_bytes=0):
    """Gives what all the processes hold together."""
    table = b"x" * table_bytes
    interpreter = loaded(model) if loads_first else None
    context = multiprocessing.get_context("fork")
    ready, done = context.Barrier(count + 1), context.Event()
    children = [
        context.Process(target=work, args=(model, interpreter, ready, done)) for _ in range(count)
    ]
    for child in children:
        child.start()
    ready.wait()
    total = sum(proportional(pid) for pid in [os.getpid(), *(child.pid for child in children)])
    done.set()
    for child in children:
        child.join()
    measure.pass_time(60)
    return total if len(table) == table_bytes else None


def decoding(packets, keeps):
    """A worker with no runtime."""
    kept = []
    for _ in range(packets):
        kept.append(b"x" * 1_000_000)
        del kept[: 0 if keeps else -8]
        measure.pass_time(0.05)
    return measure.anonymous()


def with_decoder(model, **arguments):
    interpreter = loaded(model)
    command = [sys.executable, MAIN, "footprints.decoding", json.dumps(arguments)]
    decoder = subprocess.run(command, capture_output=True, check=True)
    subprocess.run([sys.executable, "-c", "pass"], check=True)
    for _ in range(100):
        interpreter.invoke()
    measure.pass_time(60)
    return {
        "decoder": json.loads(decoder.stdout),
        "said": decoder.stderr.decode(),
        "own": measure.anonymous(),
    }
