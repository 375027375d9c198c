"""Invokes a model in a process that is hard to measure, and prints the worst that a call met.

The figures, as JSON, are the most bytes that one call read and the most CPU nanoseconds that one
took, for invokes, mallocs, the load, the end and a dump. Five milliseconds pass between two
invokes. Under callgrind, each invoke and each large malloc is counted by itself.
"""

import argparse
import ctypes
import json
import mmap
import os
import random
import signal
import threading
import time
from collections.abc import Callable
from typing import Any

from tests.bench.driver.workloads import PERIOD_NANOSECONDS, SCENES
from tests.bench.workload import from_counting, set_inputs
from tests.models import infer

LARGE_BYTES = 4 << 20
MAP_NORESERVE = 0x4000

libc = ctypes.CDLL(None)
libc.malloc.restype = ctypes.c_void_p


class Worst:
    """The worst of the calls that it has made."""

    def __init__(self, is_counted: bool = False) -> None:
        self.read_bytes = self.nanoseconds = 0
        self._mark = from_counting("dump_counts") if is_counted else lambda _: None
        self._counters = os.open("/proc/thread-self/io", os.O_RDONLY)

    def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        before = os.pread(self._counters, 200, 0)
        began = time.thread_time_ns()
        self._mark(False)
        result = function(*arguments)
        self._mark(True)
        self.nanoseconds = max(self.nanoseconds, time.thread_time_ns() - began)
        after = os.pread(self._counters, 200, 0)
        read_bytes = int(after.split()[1]) - int(before.split()[1]) - len(before)
        self.read_bytes = max(self.read_bytes, read_bytes)
        return result


def fill(mallocs: Worst, size: int, count: int) -> None:
    for _ in range(count):
        ctypes.memset(mallocs.call(libc.malloc, size), 1, size)


def set_scene(scene: str, mallocs: Worst) -> list[Any]:
    """Gives what has to stay alive."""
    if scene == "resident":
        fill(mallocs, LARGE_BYTES, 250)
    if scene == "mappings":
        return [mmap.mmap(-1, 4096) for _ in range(20_000)]
    if scene == "reserved":
        return [mmap.mmap(-1, 1 << 40, mmap.MAP_PRIVATE | MAP_NORESERVE)]
    if scene == "holes":
        blocks: list[bytes | None] = [bytes(520) for _ in range(1_000_000)]
        for index in random.Random(0).sample(range(0, len(blocks), 2), len(blocks) // 2):
            blocks[index] = None
        # glibc sorts 10,000 free chunks at each larger request, which is no pause of tfmon's.
        for _ in range(100):
            fill(Worst(), 4000, 1)
        return blocks
    if scene == "threads":
        threading.stack_size(1 << 18)
        for _ in range(2000):
            threading.Thread(target=threading.Event().wait, daemon=True).start()
    return []


def pass_period() -> None:
    if hasattr(libc, "advance_test_clock"):
        libc.advance_test_clock(ctypes.c_uint64(PERIOD_NANOSECONDS))
    elif hasattr(libc, "pass_units"):
        libc.pass_units(1)
    else:
        time.sleep(PERIOD_NANOSECONDS / 1e9)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("scene", choices=SCENES)
    parser.add_argument("invokes", type=int)
    parser.add_argument("--kill", action="store_true", help="die after the last invoke")
    arguments = parser.parse_args()
    worst = {name: Worst() for name in ("malloc", "load", "dump", "end")}
    worst |= {"invoke": Worst(is_counted=True), "large malloc": Worst(is_counted=True)}
    _held = set_scene(arguments.scene, worst["malloc"])
    infer.import_runtime()
    interpreters = [worst["load"].call(infer.load, arguments.model)]
    inputs = infer.random_inputs(interpreters[0])
    from_counting("begin_counting")()
    for _ in range(arguments.invokes):
        set_inputs(interpreters[0], inputs)
        worst["invoke"].call(interpreters[0].invoke)
        if arguments.scene == "growing":
            fill(worst["large malloc"], LARGE_BYTES, 1)
        if arguments.scene == "leaking":
            fill(worst["malloc"], 1000, 20)
        pass_period()
    from_counting("stop_counting")()
    if arguments.kill:
        os.kill(os.getpid(), signal.SIGKILL)
    worst["end"].call(interpreters.clear)
    if hasattr(libc, "tfmon_api_v1"):
        import tfmon

        worst["dump"].call(tfmon.dump)
    large, small = worst.pop("large malloc"), worst["malloc"]
    small.read_bytes = max(small.read_bytes, large.read_bytes)
    small.nanoseconds = max(small.nanoseconds, large.nanoseconds)
    print(json.dumps({name: [call.read_bytes, call.nanoseconds] for name, call in worst.items()}))


if __name__ == "__main__":
    main()
