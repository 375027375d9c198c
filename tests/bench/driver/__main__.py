"""Measures what tfmon costs, beside its peers, and prints Markdown tables."""

import argparse
import os
import platform
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from fnmatch import fnmatch
from pathlib import Path

from tests.bench.driver.counts import Figures, added_by_tfmon, all_counts, count_table
from tests.bench.driver.growth import growth_table
from tests.bench.driver.link_order import link_order
from tests.bench.driver.measure import FAILURES, measure
from tests.bench.driver.scenes import INVOKES, pause_table
from tests.bench.driver.tables import cost_table
from tests.bench.driver.tools import TOOLS
from tests.bench.driver.workloads import (
    ALL_TOOLS,
    MODELS,
    ROOT,
    SCENES,
    USUAL_TOOLS,
    Workload,
    all_workloads,
)

EXAMPLES = """examples:
  scripts/bench --quick
  scripts/bench --model own.tflite --workloads 'own*'
  scripts/bench --workloads 'churn*,handoff' --tools tfmon,heaptrack --rounds 15
  scripts/bench --counts --workloads life-cycle --profiles /tmp/profiles

The exit status is 1 if a run failed or a tool was not watching.
"""


def words(text: str) -> list[str]:
    return text.lower().replace(",", " ").split()


def positive(text: str) -> int:
    if not text.isdigit() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"'{text}' is not a number of at least 1")
    return int(text)


def existing(text: str) -> Path:
    if not os.path.exists(text):
        raise argparse.ArgumentTypeError(f"{text} does not exist")
    return Path(text).absolute()  # Not resolved: a venv's python is a symbolic link.


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "scripts/bench",
        description=__doc__,
        epilog=EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("--workloads", type=words, metavar="KEYS", help="keys or patterns; default: the usual")
    add("--list", action="store_true", help="list the workloads' keys")
    add("--model", type=existing, action="append", default=[], help="add rows for this model")
    add("--tools", type=words, metavar="NAMES", help=f"of {', '.join(ALL_TOOLS[1:])}")
    add("--rounds", type=positive, default=5, metavar="N", help="default: %(default)s")
    add("--turns", type=positive, default=24, metavar="N", help="in a round; default: %(default)s")
    add("--quick", action="store_true", help="only check that it works, with one short round")
    add("--counts", action="store_true", help="count instructions, calls, faults and bytes instead")
    add("--profiles", type=Path, metavar="DIR", help="with --counts, keep callgrind's profiles")
    add("--growth", action="store_true", help="the costs at ten times each scale instead")
    add("--link-order", action="store_true", help="print a new shim/link_order.ld instead")
    add("--build", type=existing, default=ROOT / "build", metavar="DIR", help="default: build")
    return parser


def machine() -> str:
    models = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    processor = models[0] if models else platform.machine()
    return f"{processor}, {os.cpu_count()} cores, {' '.join(platform.libc_ver())}"


def choose_keys(patterns: list[str], known: list[str]) -> list[str]:
    for pattern in patterns:
        if not any(fnmatch(key, pattern) for key in known):
            raise ValueError(f"no workload is called '{pattern}'; see --list")
    return [key for key in known if any(fnmatch(key, pattern) for pattern in patterns)]


def choose_tools(names: list[str] | None) -> list[str]:
    for name in names or []:
        if name not in ALL_TOOLS:
            raise ValueError(f"'{name}' is not one of {', '.join(ALL_TOOLS)}")
    return [name for name in ALL_TOOLS if name == "bare" or name in (names or USUAL_TOOLS)]


def with_progress(keys: list[str]) -> Iterator[str]:
    for number, key in enumerate(keys, 1):
        began = time.monotonic()
        yield key
        print(f"[{number}/{len(keys)}] {key}: {time.monotonic() - began:.0f} s", file=sys.stderr)


def print_times(
    arguments: argparse.Namespace, workloads: dict[str, Workload], keys: list[str], names: list[str]
) -> int:
    load = os.getloadavg()[0]
    rounds, turns = (1, 2) if arguments.quick else (arguments.rounds, arguments.turns)
    tools = [kind(arguments.build) for kind in TOOLS if kind.name in names]
    timed = [key for key in keys if key in workloads]
    results = [measure(workloads[key], tools, rounds, turns) for key in with_progress(timed)]
    print(cost_table(results, names), end="", flush=True)
    scenes = [key.removeprefix("pauses-") for key in keys if key not in workloads]
    print(pause_table(arguments.build, scenes, 10 if arguments.quick else INVOKES), end="")
    print(f"{machine()}; load average {load:.1f} at the start; {rounds} rounds of {turns} turns.")
    for result in results:
        for tool, reason in result.errors.items():
            print(f"\n{tool} failed on {result.workload.key}: {reason}")
    return int(any(result.errors for result in results))


def main(scratch: Path) -> int:
    parser = make_parser()
    arguments = parser.parse_args()
    mobilenet = scratch / "mobilenet_v2.tflite"
    workloads = {row.key: row for row in all_workloads(arguments.build, mobilenet, arguments.model)}
    counts = all_counts(arguments.build, mobilenet)
    titles = {key: row.title for key, row in workloads.items()}
    titles |= {f"pauses-{scene}": f"The longest calls, {text}" for scene, text in SCENES.items()}
    known = list(counts if arguments.counts else titles)
    try:
        keys = choose_keys(arguments.workloads or ["*"], known)
        tools = choose_tools(arguments.tools)
    except ValueError as error:
        parser.error(str(error))
    if arguments.list:
        print("\n".join(f"{key:26}{titles[key]}" for key in keys))
        return 0
    if not (arguments.build / "tests/bench/churn").exists():
        parser.error(f"the workloads are not built in {arguments.build}; run scripts/test first")
    if arguments.link_order:
        print(link_order(arguments.build), end="")
        return 0
    if arguments.growth:
        print(growth_table(arguments.build, scratch), end="")
        return 0
    if any("mobilenet" in key for key in keys):
        maker = [sys.executable, str(MODELS / "make_model.py"), "mobilenet_v2", str(mobilenet)]
        subprocess.run(maker, check=True)
    if not arguments.counts:
        if not arguments.workloads:
            keys = [key for key in keys if key not in workloads or workloads[key].is_usual]
        return print_times(arguments, workloads, keys, tools)
    if not shutil.which("valgrind") or not shutil.which("strace"):
        parser.error("--counts needs valgrind and strace")
    profiles = arguments.profiles and arguments.profiles.absolute()
    if profiles:
        profiles.mkdir(parents=True, exist_ok=True)
    figures: Figures = {}
    for key in with_progress(keys):
        figures |= added_by_tfmon(counts[key], arguments.build, profiles)
    print(count_table(figures), end="")
    return 0


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        try:
            sys.exit(main(Path(directory)))
        except FAILURES as failure:
            sys.exit(f"scripts/bench: a run failed: {failure}")
