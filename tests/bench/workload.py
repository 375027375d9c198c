"""Repeats one use of a model COUNT times, and prints the mean nanoseconds that it took.

The mean, because a median would hide work that a monitor does only now and then.

With `turns` for COUNT, this and the C workloads read a number of units from each line of their
input, and answer with `turn MEAN LONGEST`. The longest is in the thread's CPU time, which leaves
out what other programs take. Under callgrind a turn is counted unless its number is negative.
"""

import argparse
import contextlib
import ctypes
import itertools
import json
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from tests.models import infer

WARM_UP = 2
# A service's first minute is unlike the rest.
SETTLING_SECONDS = 75
INVOKES_A_SECOND = 10


@dataclass(frozen=True)
class Unit:
    """One use of a model. Only `work` is timed."""

    before: Callable[[], object]
    work: Callable[[], object]


def resident_bytes() -> int:
    return int(Path("/proc/self/smaps_rollup").read_text().split("Rss:")[1].split()[0]) * 1024


def set_inputs(interpreter: Any, inputs: dict[int, Any]) -> None:
    for index, values in inputs.items():
        interpreter.set_tensor(index, values)


def time_invoke(interpreter: Any, inputs: dict[int, Any]) -> int:
    set_inputs(interpreter, inputs)
    began = time.perf_counter_ns()
    interpreter.invoke()
    return time.perf_counter_ns() - began


def unit_of(arguments: argparse.Namespace) -> Unit:
    runtime = infer.import_runtime()
    if arguments.unit == "json":
        return Unit(lambda: None, partial(json.loads, json.dumps([{"turn": "text"}] * 5000)))
    held: list[Any] = []

    def load() -> Any:
        resolvers = runtime.OpResolverType
        kernels = (
            resolvers.BUILTIN_WITHOUT_DEFAULT_DELEGATES if arguments.builtin else resolvers.AUTO
        )
        held.append(
            runtime.Interpreter(
                model_path=arguments.model, num_threads=1, experimental_op_resolver_type=kernels
            )
        )
        held[-1].allocate_tensors()
        return held[-1]

    if arguments.unit == "load":
        return Unit(held.clear, load)
    if arguments.unit == "first-invoke":

        def renew() -> None:
            held.clear()
            set_inputs(load(), infer.random_inputs(held[0]))

        # The first load comes ahead, so that counting leaves it out.
        renew()
        renewals = itertools.chain([lambda: None], itertools.repeat(renew))
        return Unit(lambda: next(renewals)(), lambda: held[0].invoke())
    inputs = infer.random_inputs(load())
    if arguments.unit == "invoke":
        for _ in range(arguments.idle):
            load()
        return Unit(partial(set_inputs, held[0], inputs), held[0].invoke)
    held.clear()

    def life_cycle() -> None:
        set_inputs(load(), inputs)
        held.pop().invoke()

    return Unit(held.clear, life_cycle)


def run_turn(unit: Unit, count: int, pass_units: Callable[[int], object]) -> tuple[float, int]:
    """Gives the mean time of a unit, and the longest CPU time."""
    total = longest = 0
    for _ in range(count):
        unit.before()
        cpu_began, began = time.thread_time_ns(), time.perf_counter_ns()
        unit.work()
        total += time.perf_counter_ns() - began
        longest = max(longest, time.thread_time_ns() - cpu_began)
        pass_units(1)
    return total / max(count, 1), longest


def from_counting(name: str) -> Callable[..., object]:
    """A function of counting.c, or one that does nothing if that is not preloaded."""
    return getattr(ctypes.CDLL(None), name, lambda *_: None)


def measured() -> contextlib.AbstractContextManager[object]:
    """`tfmon.measure()` under tfmon, and nothing under any other tool."""
    if not hasattr(ctypes.CDLL(None), "tfmon_api_v1"):
        return contextlib.nullcontext()
    import tfmon

    return tfmon.measure()


def take_turns(unit: Unit, is_measured: bool) -> None:
    begin, end, pass_units = map(from_counting, ("begin_counting", "end_counting", "pass_units"))
    for count in map(int, sys.stdin):
        with measured() if is_measured else contextlib.nullcontext():
            if count > 0:
                begin()
            turn = run_turn(unit, abs(count), pass_units)
            if count > 0:
                end()
        print("turn", *turn, flush=True)


def written_bytes() -> int:
    return int(Path("/proc/self/io").read_text().split("\nwrite_bytes:")[1].split()[0])


def written_in_a_day(interpreter: Any, inputs: dict[int, Any], seconds: int) -> float:
    def serve(duration: int) -> int:
        end = time.monotonic() + duration
        while time.monotonic() < end:
            time.sleep(max(0, 1 / INVOKES_A_SECOND - time_invoke(interpreter, inputs) / 1e9))
        return written_bytes()

    before = serve(SETTLING_SECONDS)
    return (serve(seconds) - before) / seconds * 24 * 60 * 60


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("count", help="a number, or turns")
    parser.add_argument("--builtin", action="store_true", help="builtin kernels, without XNNPACK")
    units = ("invoke", "load", "first-invoke", "life-cycle", "json")
    parser.add_argument("--unit", choices=units, default="invoke")
    parser.add_argument("--measured", action="store_true", help="each turn in tfmon.measure()")
    parser.add_argument("--rss", action="store_true", help="print the resident bytes instead")
    parser.add_argument("--disk", action="store_true", help="bytes a day, over COUNT seconds")
    parser.add_argument("--idle", type=int, default=0, metavar="N", help="further interpreters")
    arguments = parser.parse_args()

    if arguments.disk:
        interpreter = infer.load(arguments.model, arguments.builtin)
        print(written_in_a_day(interpreter, infer.random_inputs(interpreter), int(arguments.count)))
        return
    unit = unit_of(arguments)
    if arguments.count == "turns":
        take_turns(unit, arguments.measured)
        return
    pass_units = from_counting("pass_units")
    run_turn(unit, WARM_UP, pass_units)
    mean, _ = run_turn(unit, int(arguments.count), pass_units)
    print(resident_bytes() if arguments.rss else mean)


if __name__ == "__main__":
    main()
