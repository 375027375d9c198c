"""Pins what tfmon adds to a malloc+free pair and to a kernel's call, in instructions."""

import platform
from dataclasses import replace

import pytest

from tests.bench.driver.measure import run_counted
from tests.bench.driver.tools import Tfmon, Tool
from tests.bench.driver.workloads import MODELS, allocator_rows, churn, inference, stack_rows

# What GCC 12 gives on x86-64, and a little for the padding that aligns jumps. Lower these when the
# hot path gets shorter.
MOST_FOR_A_PAIR = {"churn": 72, "churn-op": 72, "paused": 33}
MOST_FOR_A_KERNEL_CALL = 137
# Arm has no arithmetic on memory, so the same work takes more instructions.
SCALE = 1 if platform.machine() == "x86_64" else 1.5
# How much these do depends on the time that passes, and not on the calls made.
PACED_BY_THE_CLOCK = (
    "tfmon::Sampler::OnMoment",
    "tfmon::HistoryRecorder::OnInvokeEnded",
    "tfmon::WriteLogsSoon",
    "tfmon::WriteLogsAtExit",
)


def added(build, workload):
    # On the real clock, the load on the machine would decide which blocks are sampled.
    settings = workload.settings | {"LD_PRELOAD": f"{build.library}:{build.isolation}"}
    workload = replace(workload, uncounted=PACED_BY_THE_CLOCK, settings=settings)
    bare, monitored = (run_counted(workload, kind(build.directory), True) for kind in (Tool, Tfmon))
    return monitored - bare


@pytest.mark.parametrize("key", MOST_FOR_A_PAIR)
def test_instructions_added_to_a_pair(build, key):
    rows = [*allocator_rows(build.directory), churn(build.directory, "churn-op", ops=1)]
    workload = next(row for row in rows if row.key == key)
    # Start-up and exit vary by some 20,000 instructions.
    workload = replace(workload, slow_count=250_000)
    assert 0 < added(build, workload) <= MOST_FOR_A_PAIR[key] * SCALE


def test_instructions_added_to_a_kernel_call(build):
    nodes = 400
    workload = inference("tiny", "", MODELS / "tiny_ops.tflite", 20_000, "--builtin")
    # The pin is of a call that gets no span.
    untimed = replace(workload, settings={"TFMON_BUFFER_EVENTS": "0"})
    assert 0 < added(build, untimed) / nodes <= MOST_FOR_A_KERNEL_CALL * SCALE


def test_many_stacks_cost_what_one_does(build):
    one, sixteen = (replace(row, slow_count=2000) for row in stack_rows(build.directory)[:2])
    assert added(build, sixteen) < 1.2 * added(build, one)
