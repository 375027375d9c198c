"""Programs that get ready, say so, and then wait for a line while a test inspects them."""

import ctypes
import json
import os
import re
import sys
import threading
from pathlib import Path
from random import Random

import infer
import numpy as np

LIBC = ctypes.CDLL(None)
LIBC.malloc.restype = ctypes.c_void_p
LIBC.free.argtypes = [ctypes.c_void_p]
PR_SET_DUMPABLE, PR_SET_THP_DISABLE = 4, 41
PR_SET_PTRACER, PR_SET_PTRACER_ANY = 0x59616D61, ctypes.c_ulong(-1)
# The kernel would otherwise gather pages into huge ones while a test compares its figures.
LIBC.prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0)


def wait(**facts):
    # Under Yama, only an ancestor could otherwise read the process.
    LIBC.prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY, 0, 0, 0)
    print(json.dumps({"pid": os.getpid(), **facts}), flush=True)
    sys.stdin.readline()


def load_and_run(model, in_buffer=False, invokes=2, **options):
    interpreter = infer.load(Path(model).read_bytes() if in_buffer else model, **options)
    infer.run(interpreter, invokes)
    return interpreter


def holding(models, **options):
    interpreters = [load_and_run(model, **options) for model in models]
    wait()
    return len(interpreters)


def mixed(kept, in_buffer, destroyed):
    """Three interpreters of `kept`, one of them from a thread, and one each of the others."""
    gone = load_and_run(destroyed)
    interpreters = [load_and_run(kept), load_and_run(kept), load_and_run(in_buffer, in_buffer=True)]
    thread = threading.Thread(target=lambda: interpreters.append(load_and_run(kept)))
    thread.start()
    thread.join()
    del gone
    wait()


def growing(model, blocks, block_bytes):
    """Between two waits, it leaks the blocks and builds a second interpreter."""
    interpreters = [load_and_run(model)]
    wait()
    for _ in range(blocks):
        ctypes.memset(LIBC.malloc(block_bytes), 1, block_bytes)
    interpreters.append(load_and_run(model))
    wait()


def fragmented(blocks):
    """Frees every other block, of a size that goes to a fast bin and of one that does not."""

    class Usage(ctypes.Structure):
        _fields_ = (
            ("before", ctypes.c_int * 7),
            ("used", ctypes.c_int),
            ("free", ctypes.c_int * 2),
        )

    def fragment():
        addresses = (ctypes.c_void_p * (2 * blocks))()
        for index in range(2 * blocks):
            addresses[index] = LIBC.malloc(104 if index < blocks else 1000)
        kept.append(addresses)
        for index in reversed(range(0, 2 * blocks, 2)):
            LIBC.free(addresses[index])

    kept = []
    thread = threading.Thread(target=fragment)
    thread.start()
    thread.join()
    fragment()
    LIBC.mallinfo.restype = Usage
    wait(free_bytes=LIBC.mallinfo().free[0])


def forked(model):
    """The worker waits, while its parent keeps the pages that they share."""
    interpreter = load_and_run(model)
    if os.fork() == 0:
        wait()
        os._exit(0)
    os.wait()
    return bool(interpreter)


def busy(model):
    """A thread invokes, and replaces blocks of many sizes, for as long as the process waits."""

    def work():
        random, blocks = Random(0), [b""] * 5000
        while True:
            infer.run(interpreter)
            for _ in range(1000):
                blocks[random.randrange(len(blocks))] = b"\xa1" * random.randrange(600, 4000)
            is_working.set()

    interpreter, is_working = load_and_run(model), threading.Event()
    threading.Thread(target=work, daemon=True).start()
    is_working.wait()
    wait()
    os._exit(0)


def overflowed():
    """Writes over the header of a chunk in the middle of the heap."""
    blocks = [LIBC.malloc(50_000) for _ in range(200)]
    for block in blocks:
        ctypes.memset(block, 1, 50_000)
    ctypes.memset(sorted(blocks)[100] - 16, 0x55, 16)
    wait()
    os._exit(0)


def spoilt(kept, damaged):
    """Makes the shape of one interpreter's input a pointer to nowhere."""
    interpreters = [load_and_run(kept), load_and_run(damaged)]
    data = interpreters[1].tensor(interpreters[1].get_input_details()[0]["index"])().ctypes.data
    maps = Path("/proc/self/maps").read_text()
    for begin, end in re.findall(r"(?m)^(\w+)-(\w+) .*\[heap\]", maps):
        words = (ctypes.c_uint64 * ((int(end, 16) - int(begin, 16)) // 8)).from_address(
            int(begin, 16)
        )
        words = np.frombuffer(words, np.uint64)
        # In a tensor of floats, the type comes before the data, and the shape after it.
        for place in np.flatnonzero(words == data):
            if words[place - 1] & 0xFFFFFFFF == 1 and words[place + 3] & 0xFFFFFFFF == 2:
                words[place + 1] = 8
    wait()
    os._exit(0)


def undumpable():
    LIBC.prctl(PR_SET_DUMPABLE, 0, 0, 0, 0)
    wait()
