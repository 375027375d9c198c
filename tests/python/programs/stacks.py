"""Allocates a block of its own size in each kind of frame, and prints Python's stack for each."""

import asyncio
import ctypes
import json
import os
import sys
import threading

libc = ctypes.CDLL(None)  # Its calls release the GIL.
expected = {}


def here(size):
    frame, stack = sys._getframe(1), []
    while frame:
        name = getattr(frame.f_code, "co_qualname", frame.f_code.co_name)
        stack.append(f"{name} ({os.path.basename(frame.f_code.co_filename)}:{frame.f_lineno})")
        frame = frame.f_back
    expected[size] = stack
    return size


def same_native_stack():
    libc.malloc(here(3_000_001))
    libc.malloc(here(3_000_002))


class Camera:
    def __init__(self):
        self.frame = ctypes.pythonapi.PyMem_RawMalloc(here(3_000_011))

    @property
    def größe(self):
        return [libc.malloc(here(size)) for size in (3_000_012,)]


def 分类():
    yield libc.malloc(here(3_000_021))
    try:
        yield
    except KeyError:
        yield libc.malloc(here(3_000_022))


async def serve():
    await asyncio.sleep(0)
    libc.malloc(here(3_000_031))


@ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)
def compare(first, second):
    libc.malloc(here(3_000_041))
    return 0


def recurse(depth):
    return recurse(depth - 1) if depth else libc.malloc(here(3_000_051))


def specialised():
    for count in range(5000):
        libc.malloc(here(3_000_061) if count == 4999 else 0)


class Tile:
    def __init__(self, is_last):
        libc.malloc(here(3_000_062) if is_last else 0)


def specialised_constructor():
    for count in range(5000):
        Tile(count == 4999)


def traced():
    libc.malloc(here(3_000_071))


same_native_stack()
assert Camera().größe
steps = 分类()
next(steps), next(steps), steps.throw(KeyError())
asyncio.run(serve())
libc.qsort((ctypes.c_int * 2)(), 2, 4, compare)
recurse(300)
specialised()
specialised_constructor()
sys.settrace(tracer := lambda *_: tracer)
traced()
sys.settrace(None)
thread = threading.Thread(target=lambda: libc.malloc(here(3_000_081)))
thread.start(), thread.join()
# Each code object takes the address of the one before.
for index in range(3):
    exec(compile("\n" * index + f"libc.malloc(here({3_000_091 + index}))", f"🐍{index}.py", "exec"))
print(json.dumps(expected))
