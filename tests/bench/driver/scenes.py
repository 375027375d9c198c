"""The longest calls in processes that are hard to measure, which tests/bench/pauses.py makes."""

import json
import sys
import tempfile
from pathlib import Path

from tests.bench.driver.measure import Process, with_package
from tests.bench.driver.tables import NOT_RUN, markdown, time_text
from tests.bench.driver.workloads import SCENES, TINY

INVOKES = 300


def scene_command(scene: str, invokes: int = INVOKES, model: Path = TINY) -> tuple[object, ...]:
    return (sys.executable, "-m", "tests.bench.pauses", model, scene, invokes)


def worst_calls(build: Path, scene: str, preload: str, invokes: int) -> dict[str, list[int]]:
    """Gives the most bytes read and the most CPU nanoseconds, for each kind of call."""
    variables = with_package(build) | {"LD_PRELOAD": preload}
    with (
        tempfile.TemporaryDirectory(dir=build) as folder,
        Process(scene_command(scene, invokes), variables, Path(folder)) as process,
    ):
        worst: dict[str, list[int]] = json.loads(process.finish())
    return worst


def pause_table(build: Path, scenes: list[str], invokes: int) -> str:
    calls = {"invoke": "Longest invoke", "malloc": "Longest malloc", "load": "Load", "end": "End"}
    rows = []
    for scene in scenes:
        bare, monitored = (
            worst_calls(build, scene, preload, invokes)
            for preload in ("", str(build / "shim/libtfmon.so"))
        )
        row = [SCENES[scene][0].upper() + SCENES[scene][1:]]
        for call in calls:
            times = [time_text(worst[call][1]) for worst in (monitored, bare)]
            row.append(f"{times[0]} ({times[1]})" if bare[call][1] else NOT_RUN)
        rows.append([*row, time_text(monitored["dump"][1])])
    return markdown(["Process, with bare times in brackets", *calls.values(), "Dump"], rows)
