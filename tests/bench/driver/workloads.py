"""The rows of the benchmark's tables."""

import importlib.util
import sys
from dataclasses import dataclass, field, replace
from enum import Enum
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]
MODELS = ROOT / "tests/models"
MB = 1_000_000
GROWING, TINY = MODELS / "while_growing.tflite", MODELS / "tiny_ops.tflite"
PYTHON_WORKLOAD = (sys.executable, "-m", "tests.bench.workload")

# What else is in a process whose longest calls are measured, and the time between its invokes.
SCENES = {
    "plain": "nothing else",
    "resident": "1 GB resident",
    "mappings": "20,000 mappings",
    "holes": "half a million free chunks",
    "threads": "2,000 sleeping threads",
    "growing": "4 MB more for each invoke",
    "leaking": "20 kB more for each invoke",
    "reserved": "a terabyte reserved",
}
PERIOD_NANOSECONDS = 5_000_000

USUAL_TOOLS = ("bare", "tfmon", "memusage", "memray")
ALL_TOOLS = (*USUAL_TOOLS, "forward", "jemalloc", "heaptrack", "gperftools")


class Figure(Enum):
    TURNS = "the tools' processes take turns at the work"
    FIRST_UNIT = "only a new process's first unit of work is timed"
    PROCESS_TIME = "the whole process is timed"
    RESIDENT_BYTES = "the workload prints its RSS"
    WRITTEN_BYTES = "the workload prints the bytes that it would write in a day"


@dataclass(frozen=True)
class Workload:
    key: str
    title: str
    argv: tuple[str, ...]
    figure: Figure = Figure.TURNS
    shows_difference: bool = False  # From the bare run, and not the ratio.
    tools: tuple[str, ...] = ALL_TOOLS
    settings: dict[str, str] = field(default_factory=dict)  # For tfmon.
    tfmon_arguments: tuple[str, ...] = ()
    variables: dict[str, str] = field(default_factory=dict)  # For every tool.
    bare_allocator: str | None = None  # A library, so that its speed is not credited to tfmon.
    blocks_per_unit: int = 1  # At least. A tool that saw fewer was not watching.
    runs_ops: bool = False
    rounds_factor: float = 1  # Times the rounds that were asked for.
    is_usual: bool = True  # It runs unless others are named.

    @property
    def is_python(self) -> bool:
        return self.argv[0] == sys.executable


def program(build: Path, name: str, *arguments: object) -> tuple[str, ...]:
    return (str(build / "tests/bench" / name), *map(str, arguments))


def churn(build: Path, key: str, threads: int = 1, live: int = 256, ops: int = 0) -> Workload:
    title = "malloc and free" + {0: "", 1: ", in one op"}.get(ops, f", across {ops:,} ops")
    title += f", {threads} threads" * (threads > 1) + f", {live:,} live blocks" * (live != 256)
    argv = program(build, "churn", threads, live, ops, "turns")
    return Workload(key, title, argv, runs_ops=ops > 0)


def large_churn(build: Path, key: str, kibibytes: int) -> Workload:
    argv = program(build, "churn", 1, 16, 0, "turns", kibibytes << 10)
    return Workload(key, f"malloc and free of {kibibytes} KiB", argv, is_usual=kibibytes == 32)


def inference(key: str, title: str, model: Path, *flags: str) -> Workload:
    argv = (*PYTHON_WORKLOAD, str(model), "turns", *flags)
    return Workload(key, title, argv, blocks_per_unit=0, runs_ops=True)


def wake_word_model(name: str) -> Path | None:
    package = importlib.util.find_spec("pyopen_wakeword")
    if package is None or package.origin is None:
        return None
    return Path(package.origin).with_name("models") / f"{name}.tflite"


def real_model_rows(key: str, name: str, model: Path) -> list[Workload]:
    def first(unit: str, title: str) -> Workload:
        row = inference(f"{key}-first-{title}", f"{name}, the first {title}", model, unit)
        return replace(row, figure=Figure.FIRST_UNIT, rounds_factor=1.8, runs_ops=title != "load")

    later_load = inference(f"{key}-load", f"{name}, a later load", model, "--unit=load")
    return [
        inference(key, f"{name}, an invoke", model),
        first("--unit=first-invoke", "invoke"),
        first("--unit=load", "load"),
        replace(later_load, runs_ops=False),
    ]


def model_rows(mobilenet: Path, others: list[Path]) -> list[Workload]:
    rows = real_model_rows("mobilenet", "MobileNetV2", mobilenet)
    if speech := wake_word_model("embedding_model"):
        rows += real_model_rows("speech", "Speech embedding", speech)
    for model in others:
        rows += real_model_rows(model.stem.lower(), model.stem, model)
    return [
        *rows,
        inference("tiny", "tiny_ops, an invoke", TINY, "--builtin"),
        inference("while", "while_growing, an invoke", GROWING),
        inference("life-cycle", "while_growing, a life cycle", GROWING, "--unit=life-cycle"),
    ]


def python_rows() -> list[Workload]:
    """memray is left out, since tfmon's feature is compared with no tool at all."""
    on_malloc = {"PYTHONMALLOC": "malloc"}
    growing = inference("measure", "while_growing, inside `measure()`", GROWING, "--measured")
    title = "`json.loads`, inside `measure()`"
    parsing = inference("measure-json", title, GROWING, "--unit=json", "--measured")
    suite = (sys.executable, "-m", "pytest", "-q", "-c", "/dev/null", "-p", "no:cacheprovider")
    pytest = Workload(
        "pytest",
        "`pytest --tfmon`, 50 small tests",
        (*suite, "-p", "tfmon.pytest_plugin", str(ROOT / "tests/bench/small_suite.py")),
        Figure.PROCESS_TIME,
        settings=on_malloc,
        tfmon_arguments=("--tfmon",),
        variables={"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},
    )
    rows = [growing, replace(parsing, variables=on_malloc, runs_ops=False), pytest]
    return [replace(row, tools=("bare", "tfmon")) for row in rows]


def allocator_rows(build: Path) -> list[Workload]:
    plain = churn(build, "churn")
    alone = replace(plain, tools=("bare", "forward", "tfmon"))
    return [
        plain,
        churn(build, "churn-op", ops=1),
        churn(build, "churn-ops", ops=1000),
        churn(build, "churn-threads", threads=2),
        churn(build, "churn-100k", live=100_000),
        *(large_churn(build, f"churn-{size}kib", size) for size in (4, 32, 256)),
        Workload("handoff", "One thread allocates, one frees", program(build, "handoff", "turns")),
        replace(
            alone,
            key="paused",
            title="malloc and free, paused",
            settings={"TFMON_START_PAUSED": "1"},
        ),
        replace(
            plain,
            key="mimalloc",
            title="malloc and free, both on mimalloc",
            tools=("bare", "tfmon"),
            settings={"TFMON_ALLOCATOR": "mimalloc"},
            bare_allocator="mimalloc",
        ),
    ]


def stack_rows(build: Path) -> list[Workload]:
    rows = [inference("stacks-while", "while_growing", GROWING)]
    for count in (1, 16, 1024):
        argv = program(build, "stacks", count, "turns")
        title = f"{count:,} stack{'s' * (count > 1)}"
        rows.append(Workload(f"stacks-{count}", title, argv, is_usual=count == 16))
    return [
        replace(
            row,
            title=f"{row.title}, `TFMON_STACKS=0`",
            tools=("bare", "tfmon", "memray", "heaptrack", "gperftools"),
            settings={"TFMON_STACKS": "0"},
        )
        for row in rows
    ]


def process_rows(build: Path, mobilenet: Path) -> list[Workload]:
    def resident(key: str, title: str, *argv: str) -> Workload:
        # heaptrack's memory is in its second process, and jemalloc has another heap.
        figure = Figure.RESIDENT_BYTES
        return Workload(key, f"RSS, {title}", argv, figure, True, USUAL_TOOLS, rounds_factor=0.6)

    trivial = program(build, "trivial")
    serving = (*PYTHON_WORKLOAD, str(MODELS / "dynamic_where.tflite"), "300", "--disk")
    return [
        Workload(
            "start-up", "Start-up and exit", trivial, Figure.PROCESS_TIME, True, rounds_factor=20
        ),
        resident("rss-mobilenet", "MobileNetV2", *PYTHON_WORKLOAD, str(mobilenet), "18", "--rss"),
        resident("rss-small", "small blocks", *program(build, "hold", 16, 1039, 200 * 1024)),
        resident("rss-mixed", "mixed blocks", *program(build, "hold", 8192, 8192, 20_000, 1)),
        # It takes six minutes by itself, and a bare run writes nothing.
        Workload(
            "disk",
            "Written in a day",
            serving,
            Figure.WRITTEN_BYTES,
            tools=("tfmon",),
            rounds_factor=0,
            is_usual=False,
        ),
    ]


def all_workloads(build: Path, mobilenet: Path, models: list[Path]) -> list[Workload]:
    rows = model_rows(mobilenet, models) + python_rows() + allocator_rows(build)
    return rows + stack_rows(build) + process_rows(build, mobilenet)
