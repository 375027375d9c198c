"""Times workloads under several tools.

A shared machine's speed drifts by tens of percent within seconds. So each tool's process stays
alive for a round, and they take turns of a few milliseconds: all of them then meet the same drift.
Each round has new processes, since their addresses move the time by a few percent too.
"""

import contextlib
import os
import re
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from tests.bench.driver.tools import BenchError, Finished, Tool
from tests.bench.driver.workloads import ROOT, Figure, Workload

TIMEOUT_SECONDS = 900
TURN_NANOSECONDS = 10e6
# The caller's own TFMON_, MALLOC_ and LD_ variables would change what is measured.
ENVIRONMENT = {
    "PATH": os.environ.get("PATH", os.defpath),
    "PYTHONPATH": str(ROOT),
    "PYTHONHASHSEED": "0",
    "OPENBLAS_NUM_THREADS": "1",  # Otherwise numpy starts threads that spin for a while.
}
FAILURES = (BenchError, OSError, subprocess.CalledProcessError)


def with_package(build: Path) -> dict[str, str]:
    """Lets a Python workload import the build's `tfmon`."""
    return {"PYTHONPATH": f"{ROOT}:{build / 'report/python'}"}


class Process:
    """A running workload. It is killed, with its children, when the block ends or time is up."""

    def __init__(self, argv: Sequence[object], variables: dict[str, str], folder: Path) -> None:
        self._errors = folder / "stderr"
        with self._errors.open("w") as errors:
            self._began = time.perf_counter_ns()
            self._process = subprocess.Popen(
                list(map(str, argv)),
                cwd=folder,
                env=ENVIRONMENT | variables,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=errors,
                errors="replace",
                start_new_session=True,
            )
        # Not communicate's own timeout, which polls, and so adds up to a millisecond.
        self._watchdog = threading.Timer(TIMEOUT_SECONDS, self._kill)
        self._watchdog.start()
        self.pid = self._process.pid
        self.units = 0
        self.nanoseconds = 0  # From its start to its end.

    def __enter__(self) -> "Process":
        return self

    def __exit__(self, *_: object) -> None:
        self._watchdog.cancel()
        self._kill()
        with contextlib.suppress(BrokenPipeError):
            self._process.__exit__(None, None, None)

    def _kill(self) -> None:
        if self._process.poll() is None:
            os.killpg(self.pid, signal.SIGKILL)

    @property
    def stderr(self) -> str:
        return self._errors.read_text(errors="replace")

    def turn(self, units: int) -> tuple[float, float]:
        """Gives a unit's mean time and the longest pause. Callgrind skips a negative number."""
        assert self._process.stdin and self._process.stdout
        with contextlib.suppress(BrokenPipeError):
            print(units, file=self._process.stdin, flush=True)
        # heaptrack writes its own lines around the workload's.
        while line := self._process.stdout.readline():
            if line.startswith("turn "):
                self.units += abs(units)
                _, mean, longest = line.split()
                return float(mean), float(longest)
        self.finish()
        raise BenchError("ended before its turn")

    def finish(self) -> str:
        """Waits for the end, and gives the rest of the output."""
        stdout, _ = self._process.communicate()
        self.nanoseconds = time.perf_counter_ns() - self._began
        if self._process.returncode:
            last_words = self.stderr.strip().rpartition("\n")[2]
            raise BenchError(f"ended with status {self._process.returncode}: {last_words}")
        return stdout


@dataclass
class Result:
    workload: Workload
    figures: dict[str, list[float]] = field(default_factory=dict)  # By tool, one for each round.
    longest: dict[str, list[float]] = field(default_factory=dict)
    absent: dict[str, str] = field(default_factory=dict)  # By tool: why it has no figures.
    errors: dict[str, str] = field(default_factory=dict)

    def add(self, tool: Tool, figure: float, longest: float | None = None) -> None:
        self.figures.setdefault(tool.name, []).append(figure)
        if longest is not None:
            self.longest.setdefault(tool.name, []).append(longest)

    @contextlib.contextmanager
    def noting_failure(self, tool: Tool) -> Iterator[None]:
        try:
            yield
        except FAILURES as error:
            self.figures.pop(tool.name, None)
            self.absent[tool.name] = "failed"
            self.errors[tool.name] = str(error)


class Run:
    """One tool's process in one round."""

    def __init__(self, workload: Workload, tool: Tool, stack: contextlib.ExitStack) -> None:
        self.workload, self.tool = workload, tool
        # On a disk, which /tmp may not be.
        self.folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=tool.build)))
        variables = with_package(tool.build) | workload.variables | tool.environment(workload)
        self.process = stack.enter_context(Process(tool.command(workload), variables, self.folder))
        self.turn_units = 1
        self.means: list[float] = []
        self.longest = 0.0

    def warm_up(self) -> None:
        """Also finds how many units make a turn."""
        self.process.turn(1)
        while (
            mean := self.process.turn(self.turn_units)[0]
        ) * self.turn_units < TURN_NANOSECONDS / 2:
            self.turn_units *= 4
        self.turn_units = max(1, round(TURN_NANOSECONDS / mean))

    def take_turn(self) -> None:
        mean, longest = self.process.turn(self.turn_units)
        self.means.append(mean)
        self.longest = max(self.longest, longest)

    def finish(self, verify: bool) -> str:
        stdout = self.process.finish()
        if verify:
            self.tool.verify(
                Finished(self.workload, self.process.units, self.folder, self.process.stderr)
            )
        return stdout


def take_turns(result: Result, tools: list[Tool], turns: int, verify: bool) -> None:
    with contextlib.ExitStack() as stack:
        runs = []
        for tool in tools:
            with result.noting_failure(tool):
                runs.append(Run(result.workload, tool, stack))
        # No turn is timed while another process is still starting.
        for step in [Run.warm_up] + [Run.take_turn] * turns:
            runs = [run for run in reversed(runs) if run.tool.name not in result.absent]
            for run in runs:
                with result.noting_failure(run.tool):
                    step(run)
        for run in runs:
            if run.tool.name not in result.absent:
                with result.noting_failure(run.tool):
                    run.finish(verify)
                    # The mean, because a median would hide work that is done only now and then.
                    result.add(run.tool, sum(run.means) / turns, run.longest)


def run_alone(result: Result, tool: Tool, verify: bool) -> None:
    figure = result.workload.figure
    with result.noting_failure(tool), contextlib.ExitStack() as stack:
        run = Run(result.workload, tool, stack)
        if figure is Figure.FIRST_UNIT:
            run.take_turn()
        stdout = run.finish(verify)
        if figure is Figure.FIRST_UNIT:
            result.add(tool, run.means[0], run.longest)
        elif figure is Figure.PROCESS_TIME:
            result.add(tool, run.process.nanoseconds)
        else:
            result.add(tool, float(re.findall(r"^[\d.]+$", stdout, re.MULTILINE)[-1]))


def measure(workload: Workload, tools: list[Tool], rounds: int, turns: int) -> Result:
    """The order of the tools turns round each time, so that drift favours none."""
    result = Result(workload)
    tools = [tool for tool in tools if tool.name in workload.tools]
    result.absent = {tool.name: why for tool in tools if (why := tool.missing(workload))}
    for number in range(max(1, round(rounds * workload.rounds_factor))):
        tools = [tool for tool in reversed(tools) if tool.name not in result.absent]
        if workload.figure is Figure.TURNS:
            take_turns(result, tools, turns, verify=number == 0)
        else:
            for tool in tools:
                run_alone(result, tool, verify=number == 0)
    return result
