"""What tfmon adds in units that a busy machine does not change.

Callgrind counts instructions and system calls, and the kernel counts page faults and bytes read in
a second, native run. tfmon's clock is stepped as the work would move it, so that the readings,
spans and logs that it paces are counted too.
"""

import contextlib
import re
import shutil
import statistics
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from tests.bench.driver.measure import Process, with_package
from tests.bench.driver.scenes import INVOKES, scene_command, worst_calls
from tests.bench.driver.tables import NOT_RUN, markdown
from tests.bench.driver.workloads import (
    PERIOD_NANOSECONDS,
    SCENES,
    Workload,
    all_workloads,
    program,
)

INSTRUCTIONS, CALLS, FAULTS = "instructions", "system calls", "page faults"
READ, RESIDENT = "bytes read", "resident bytes"
UNITS = (INSTRUCTIONS, CALLS, FAULTS, READ, RESIDENT)
# By the row's title, and then by the unit.
Figures = dict[str, dict[str, float]]

PAIRS = 1_000_000
TINY_OPS_NODES = 400
# Callgrind cannot hold these scenes' mappings or threads.
SCENES_TOO_LARGE_TO_EMULATE = ("mappings", "threads", "reserved")


@dataclass(frozen=True)
class Subject:
    """A build, run with or without its library."""

    build: Path
    is_monitored: bool
    profiles: Path | None = None  # Where callgrind's profiles are kept.

    def preload(self, is_stepped: bool = True) -> str:
        libraries = ["shim/libtfmon.so"] * self.is_monitored
        libraries += ["tests/bench/libcounting.so"] * is_stepped
        return ":".join(str(self.build / library) for library in libraries)

    def command(self, workload: Workload, nanoseconds: int = 0) -> list[str]:
        """It goes through env, so that the library is in the workload and not in a tool."""
        variables = {"LD_PRELOAD": self.preload(nanoseconds != 0), "TFMON_LOG_LEVEL": "off"}
        variables |= {"BENCH_UNIT_NANOSECONDS": str(nanoseconds)} | workload.variables
        variables |= workload.settings if self.is_monitored else {}
        words = [*workload.argv, *workload.tfmon_arguments * self.is_monitored]
        return ["env", *(f"{name}={value}" for name, value in variables.items()), *words]

    @contextlib.contextmanager
    def start(self, argv: Sequence[object]) -> Iterator[tuple[Process, Path]]:
        with (
            tempfile.TemporaryDirectory(dir=self.build) as folder,
            Process(argv, with_package(self.build), Path(folder)) as process,
        ):
            yield process, Path(folder)

    def output(self, argv: Sequence[object]) -> str:
        with self.start(argv) as (process, _):
            return process.finish()

    def emulate(
        self, key: str, argv: Sequence[object], turns: Sequence[int] = (), is_whole: bool = False
    ) -> list[dict[str, float]]:
        """Gives the totals of each profile that the workload asked for, or of all of it."""
        callgrind = ["valgrind", "--tool=callgrind", "--trace-children=yes"]
        callgrind += ["--collect-systime=yes", "--callgrind-out-file=profile"]
        callgrind += [f"--instr-atstart={'yes' if is_whole else 'no'}"]
        with self.start([*callgrind, *argv]) as (process, folder):
            for units in turns:
                process.turn(units)
            process.finish()
            numbered = sorted(folder.glob("profile.*"), key=lambda path: int(path.suffix[1:]))
            totals = []
            for path in [folder / "profile"] if is_whole else numbered:
                line = re.findall(r"^totals: (.*)", path.read_text(errors="replace"), re.M)[0]
                instructions, calls, *_ = map(float, [*line.split(), "0"])
                totals.append({INSTRUCTIONS: instructions, CALLS: calls})
                if self.profiles and self.is_monitored:
                    shutil.copy(path, self.profiles / f"{key}.{len(totals)}.callgrind")
        return totals


@dataclass(frozen=True)
class Turn:
    """A turn of a workload, which only warms up unless it has a title."""

    units: int
    title: str = ""
    divisor: int = 0  # The units, unless it is given.


def kernel_counters(pid: int) -> dict[str, float]:
    stat = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    read = Path(f"/proc/{pid}/io").read_text().split()[1]
    return {FAULTS: float(stat[7]) + float(stat[9]), READ: float(read)}


def count_turns(
    workload: Workload, nanoseconds: int, turns: list[Turn], subject: Subject
) -> Figures:
    """`nanoseconds` is what a unit of the work really takes."""
    argv = subject.command(workload, nanoseconds)
    counted = [turn for turn in turns if turn.title]
    totals = subject.emulate(workload.key, argv, [t.units if t.title else -t.units for t in turns])
    figures = {turn.title: total for turn, total in zip(counted, totals, strict=True)}
    with subject.start(argv) as (process, _):
        process.turn(0)
        for turn in turns:
            before = kernel_counters(process.pid)
            process.turn(turn.units)
            for unit, after in kernel_counters(process.pid).items() if turn.title else ():
                figures[turn.title][unit] = after - before[unit]
        process.finish()
    return {
        turn.title: {
            unit: total / (turn.divisor or turn.units)
            for unit, total in figures[turn.title].items()
        }
        for turn in counted
    }


def count_whole(workload: Workload, nanoseconds: int, subject: Subject) -> Figures:
    argv = subject.command(workload, nanoseconds)
    return {workload.title: subject.emulate(workload.key, argv, is_whole=True)[0]}


def count_start_up(workload: Workload, subject: Subject) -> Figures:
    _, *variables, trivial = subject.command(workload)
    figures: Figures = {}
    for title, parent in ((workload.title, []), ("Start-up of a descendant", variables)):
        starter = ["env", *parent, *program(subject.build, "faults")]
        with subject.start(
            ["strace", "-ff", "-o", "trace", *starter, 1, trivial, *variables]
        ) as run:
            run[0].finish()
            traces = [path.read_text() for path in run[1].glob("trace.*")]
        [calls] = [
            text.partition(f'execve("{trivial}"')[2]
            for text in traces
            if f'execve("{trivial}"' in text
        ]
        faults = subject.output([*starter, 15, trivial, *variables]).split()
        figures[title] = {CALLS: calls.count("\n"), FAULTS: statistics.median(map(int, faults))}
    whole = count_whole(workload, 0, subject)[workload.title]
    figures[workload.title][INSTRUCTIONS] = whole[INSTRUCTIONS]
    return figures


def count_resident(workload: Workload, subject: Subject) -> Figures:
    runs = [float(subject.output(subject.command(workload))) for _ in range(5)]
    return {workload.title: {RESIDENT: statistics.median(runs)}}


def count_worst_call(scene: str, subject: Subject) -> Figures:
    """The invokes are alike in a bare run, so the difference of the worst is what one gained."""
    preload = subject.preload(False) + ":" + str(subject.build / "tests/hosts/libisolation.so")
    worst = worst_calls(subject.build, scene, preload, INVOKES)
    figures: dict[str, float] = {READ: max(worst["invoke"][0], worst["malloc"][0])}
    if scene not in SCENES_TOO_LARGE_TO_EMULATE:
        workload = Workload(scene, "", tuple(map(str, scene_command(scene, INVOKES // 3))))
        calls = subject.emulate(f"pauses-{scene}", subject.command(workload, PERIOD_NANOSECONDS))
        # The runtime's own first invoke would hide the others.
        figures |= {unit: max(call[unit] for call in calls[1:]) for unit in (INSTRUCTIONS, CALLS)}
        # Callgrind's zeroing keeps system calls, so each invoke would get those of twenty mallocs.
        if scene == "leaking":
            del figures[CALLS]
    return {f"The worst invoke or malloc, {SCENES[scene]}": figures}


def all_counts(build: Path, mobilenet: Path) -> dict[str, Callable[[Subject], Figures]]:
    rows = {workload.key: workload for workload in all_workloads(build, mobilenet, [])}
    counts: dict[str, Callable[[Subject], Figures]] = {}

    def add(key: str, nanoseconds: int, *turns: Turn) -> None:
        counts[key] = partial(count_turns, rows[key], nanoseconds, list(turns))

    def add_steady(key: str, nanoseconds: int, units: int) -> None:
        add(key, nanoseconds, Turn(units), Turn(units, rows[key].title))

    add("tiny", 65_000, Turn(300), Turn(256, "A kernel's call", 256 * TINY_OPS_NODES))
    add_steady("while", 55_000, 512)
    first_cycles = Turn(4, "The first four life cycles", 1)
    add("life-cycle", 250_000, first_cycles, Turn(40), Turn(200, "A later life cycle"))
    first_load = Turn(1, "MobileNetV2, the first load")
    add("mobilenet-load", 15_000_000, first_load, Turn(6), Turn(4, rows["mobilenet-load"].title))
    if first_invoke := rows.get("speech-first-invoke"):
        add(first_invoke.key, 2_000_000, Turn(1, first_invoke.title))
    for key in ("churn", "churn-op", "churn-ops", "paused"):
        add_steady(key, 20, PAIRS)
    add_steady("churn-100k", 130, PAIRS // 4)
    for key in ("churn-4kib", "churn-32kib", "churn-256kib", "stacks-1", "stacks-16"):
        add_steady(key, 400, 10_000)
    add_steady("measure", 55_000, 256)
    add_steady("measure-json", 2_000_000, 8)
    # The suite takes a second. By the real clock, callgrind would make it a long run that grows.
    counts["pytest"] = partial(count_whole, rows["pytest"], 1)
    counts["start-up"] = partial(count_start_up, rows["start-up"])
    counts |= {key: partial(count_resident, rows[key]) for key in rows if key.startswith("rss-")}
    return counts | {f"pauses-{scene}": partial(count_worst_call, scene) for scene in SCENES}


def added_by_tfmon(
    count: Callable[[Subject], Figures], build: Path, profiles: Path | None = None
) -> Figures:
    bare, monitored = (count(Subject(build, preloads, profiles)) for preloads in (False, True))
    return {
        title: {unit: monitored[title][unit] - figure for unit, figure in row.items()}
        for title, row in bare.items()
    }


def count_table(figures: Figures) -> str:
    def text(figure: float | None) -> str:
        if figure is None:
            return NOT_RUN
        return f"{round(figure):,}" if abs(figure) >= 100 else f"{round(figure, 1) + 0.0:g}"

    units = [unit for unit in UNITS if any(unit in row for row in figures.values())]
    rows = [[title, *(text(row.get(unit)) for unit in units)] for title, row in figures.items()]
    return markdown(["Added by tfmon", *map(str.capitalize, units)], rows)
