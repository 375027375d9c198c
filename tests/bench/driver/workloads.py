"""The rows of the benchmark's tables, and their targets."""

import sys
from dataclasses import dataclass, field, replace
from enum import Enum
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]
MODELS = ROOT / "tests/models"
MB = 1_000_000

OURS = ("bare", "forward", "tfmon")
PEERS = ("memusage", "heaptrack", "gperftools", "jemalloc", "memray")
COUNT = "{count}"


class Figure(Enum):
    PRINTED_TIME = "the workload prints nanoseconds per unit of work"
    PROCESS_TIME = "the whole process is timed"
    RESIDENT_BYTES = "the workload prints its RSS"


class Limit(Enum):
    RATIO = "tfmon over bare"
    SHARE_OF_HEAPTRACK = "tfmon over heaptrack"
    EXTRA = "tfmon less bare"


@dataclass(frozen=True)
class Workload:
    key: str
    title: str
    # COUNT stands for the units of work. A Python workload starts with its interpreter.
    argv: tuple[str, ...]
    count: int
    # For the peers that take a call stack for every block, and for callgrind.
    slow_count: int
    target: float | None = None
    limit: Limit = Limit.RATIO
    figure: Figure = Figure.PRINTED_TIME
    tools: tuple[str, ...] = OURS + PEERS
    settings: dict[str, str] = field(default_factory=dict)
    blocks_per_unit: int = 1  # At least. A tool that saw fewer was not watching.
    runs_ops: bool = False
    runs_per_round: int = 1
    round_share: float = 1  # Of the rounds asked for.
    missing: str | None = None  # Why it cannot run.

    @property
    def is_python(self) -> bool:
        return self.argv[1:2] == ("-m",)

    def command(self, count: int) -> list[str]:
        return [str(count) if word == COUNT else word for word in self.argv]


def churn(build: Path, key: str, threads: int = 1, live: int = 256, ops: int = 0) -> Workload:
    title = f"churn, {live:,} blocks, {threads} thread{'s' * (threads > 1)}"
    title += {0: "", 1: ", in an op"}.get(ops, f", {ops:,} ops")
    argv = (str(build / "tests/bench/churn"), str(threads), str(live), str(ops), COUNT)
    count = 3_000_000 if live < 10_000 else 600_000
    return Workload(key, title, argv, count, 25_000, target=1.3, runs_ops=ops > 0)


def inference(
    key: str, title: str, model: Path | None, count: int, *flags: str, python: str = sys.executable
) -> Workload:
    argv = (python, "-m", "tests.bench.workload", str(model), COUNT, *flags)
    return Workload(key, title, argv, count, max(count // 100, 3), blocks_per_unit=0, runs_ops=True)


def allocator_rows(build: Path) -> list[Workload]:
    plain = churn(build, "churn")
    handoff = (str(build / "tests/bench/handoff"), COUNT)
    variant = replace(plain, tools=OURS)
    return [
        plain,
        churn(build, "churn-op", ops=1),
        churn(build, "churn-threads", threads=2),
        churn(build, "churn-threads-op", threads=2, ops=1),
        churn(build, "churn-100k", live=100_000),
        Workload("handoff", "one thread allocates, one frees", handoff, 1_000_000, 25_000, 1.4),
        replace(
            variant,
            key="paused",
            title="churn, paused",
            target=1.1,
            settings={"TFMON_START_PAUSED": "1"},
        ),
        replace(
            variant,
            key="mimalloc",
            title="churn, tfmon on mimalloc",
            target=1.0,
            settings={"TFMON_ALLOCATOR": "mimalloc"},
        ),
    ]


def model_rows(mobilenet: Path, conformer: Path | None, tensorflow: str | None) -> list[Workload]:
    growing, tiny = MODELS / "while_growing.tflite", MODELS / "tiny_ops.tflite"
    cycle = "create, allocate, invoke, destroy"
    whole_run = inference(
        "tensorflow",
        "whole run with TensorFlow",
        growing,
        2,
        "--tensorflow",
        python=str(tensorflow),
    )
    return [
        replace(inference("mobilenet", "invoke MobileNetV2", mobilenet, 25), target=1.02),
        replace(
            inference("conformer", "invoke the conformer", conformer, 6),
            target=1.02,
            missing=None if conformer else "needs --conformer",
        ),
        replace(inference("while", "invoke while_growing", growing, 2000), target=1.15),
        replace(
            inference("tiny", "invoke tiny_ops, builtin", tiny, 5000, "--builtin"), target=1.15
        ),
        replace(inference("life-cycle", cycle, growing, 400, "--life-cycle"), target=1.15),
        replace(
            whole_run,
            target=1.05,
            figure=Figure.PROCESS_TIME,
            round_share=0.5,
            missing=None if tensorflow else "needs --tensorflow-python",
        ),
    ]


def with_stacks(workload: Workload) -> Workload:
    return replace(
        workload,
        key=f"stacks-{workload.key}",
        title=f"{workload.title}, every stack",
        count=workload.count // 4,
        target=0.5,
        limit=Limit.SHARE_OF_HEAPTRACK,
        tools=("bare", "tfmon", "heaptrack"),
        settings={"TFMON_STACKS": "0"},
        round_share=0.5,
    )


def start_up(build: Path) -> Workload:
    return Workload(
        "start-up",
        "start-up and exit",
        (str(build / "tests/bench/trivial"),),
        count=1,
        slow_count=1,
        target=2e6,
        limit=Limit.EXTRA,
        figure=Figure.PROCESS_TIME,
        runs_per_round=9,
    )


def flatness_rows(build: Path) -> list[Workload]:
    """Pairs of rows. Every op is called at least once, under callgrind too."""
    pairs = {
        "blocks": (churn(build, "", live=20_000), churn(build, "", live=200_000)),
        "ops": (churn(build, "", ops=100), churn(build, "", ops=1000)),
        "threads": (churn(build, "", threads=2), churn(build, "", threads=20)),
    }
    rows = []
    for name, pair in pairs.items():
        base, tenfold = (
            replace(row, target=None, tools=("bare", "tfmon"), slow_count=1_000_000) for row in pair
        )
        rows.append(replace(base, key=f"flat-{name}"))
        rows.append(replace(tenfold, key=f"flat-{name}-x10"))
    return rows


def holding(build: Path, key: str, smallest: int, largest: int, count: int) -> Workload:
    held = count * (smallest + largest) / 2
    sizes = f"{smallest:,}" if smallest == largest else f"{smallest:,} to {largest:,}"
    return Workload(
        key,
        f"{held / MB:.0f} MB in blocks of {sizes} bytes" if count > 1 else "an empty heap",
        (str(build / "tests/bench/hold"), str(smallest), str(largest), COUNT),
        count,
        count,
        target=3 * MB + held * (0.01 if smallest >= 1 << 17 else 0.15),
        limit=Limit.EXTRA,
    )


def memory_rows(build: Path, mobilenet: Path) -> list[Workload]:
    rows = [
        holding(build, "rss-empty", 16, 16, 1),
        holding(build, "rss-small", 16, 1039, 200 * 1024),
        holding(build, "rss-large", 1 << 20, 1 << 20, 400),
        inference("rss-mobilenet", "Python running MobileNetV2", mobilenet, 3, "--rss"),
    ]
    tools = ("bare", "tfmon")
    return [
        replace(row, figure=Figure.RESIDENT_BYTES, limit=Limit.EXTRA, tools=tools, round_share=0.4)
        for row in rows
    ]


def all_workloads(
    build: Path, mobilenet: Path, conformer: Path | None, tensorflow: str | None
) -> list[Workload]:
    rows = allocator_rows(build) + model_rows(mobilenet, conformer, tensorflow)
    rows += [with_stacks(row) for row in rows if row.key in ("churn", "while")]
    return rows + [start_up(build)] + flatness_rows(build) + memory_rows(build, mobilenet)
