"""Pins what tfmon adds, in counts that a busy machine does not change.

`scripts/bench --counts` prints the present figures. The pins are those of GCC 12 on x86-64, with
a little room. Lower one when its cost falls.
"""

import platform
from pathlib import Path

import pytest

from tests.bench.driver.counts import (
    CALLS,
    FAULTS,
    INSTRUCTIONS,
    READ,
    RESIDENT,
    added_by_tfmon,
    all_counts,
)
from tests.bench.driver.workloads import SCENES

# About 0.2 ms of tfmon's own code, and as much again in the kernel.
ONE_CALL = {READ: 64_000, INSTRUCTIONS: 800_000, CALLS: 170}

# By the workload's key and the row's title, the most that tfmon may add.
PINS = {
    "tiny": {"A kernel's call": {INSTRUCTIONS: 84}},
    "while": {"while_growing, an invoke": {INSTRUCTIONS: 153_000}},
    "life-cycle": {
        "The first four life cycles": {INSTRUCTIONS: 8_300_000},
        "A later life cycle": {INSTRUCTIONS: 690_000, CALLS: 20},
    },
    "mobilenet-load": {
        "MobileNetV2, the first load": {INSTRUCTIONS: 10_400_000},
        "MobileNetV2, a later load": {INSTRUCTIONS: 3_850_000},
    },
    "speech-first-invoke": {"Speech embedding, the first invoke": {READ: 64_000}},
    "churn": {"malloc and free": {INSTRUCTIONS: 85}},
    "churn-op": {"malloc and free, in one op": {INSTRUCTIONS: 85}},
    "churn-ops": {"malloc and free, across 1,000 ops": {INSTRUCTIONS: 126}},
    "churn-100k": {"malloc and free, 100,000 live blocks": {INSTRUCTIONS: 170}},
    "churn-4kib": {"malloc and free of 4 KiB": {INSTRUCTIONS: 800}},
    "churn-256kib": {"malloc and free of 256 KiB": {INSTRUCTIONS: 3800}},
    "paused": {"malloc and free, paused": {INSTRUCTIONS: 34}},
    "measure": {"while_growing, inside `measure()`": {INSTRUCTIONS: 1_000_000}},
    "measure-json": {"`json.loads`, inside `measure()`": {INSTRUCTIONS: 80_000_000}},
    "pytest": {"`pytest --tfmon`, 50 small tests": {INSTRUCTIONS: 4_250_000_000}},
    "start-up": {
        "Start-up and exit": {CALLS: 100, FAULTS: 107},
        "Start-up of a descendant": {FAULTS: 40},
    },
    "rss-mobilenet": {"RSS, MobileNetV2": {RESIDENT: 2_600_000}},
    # A twentieth of the bare heap.
    "rss-small": {"RSS, small blocks": {RESIDENT: 5_650_000}},
    **{
        f"pauses-{scene}": {f"The worst invoke or malloc, {text}": ONE_CALL}
        for scene, text in SCENES.items()
    },
}
# Arm has no arithmetic on memory, so the same work takes more instructions.
SCALES = {INSTRUCTIONS: 1 if platform.machine() == "x86_64" else 1.5}


@pytest.fixture
def added(build, model):
    counts = all_counts(build.directory, Path(model("mobilenet_v2")))
    return lambda key: added_by_tfmon(counts[key], build.directory)


@pytest.mark.parametrize("key", PINS)
def test_tfmon_adds_no_more_than_its_pins(added, key):
    figures = added(key)
    for title, pins in PINS[key].items():
        # Callgrind cannot run every scene, and those have only their bytes read.
        counted = {unit: figures[title][unit] for unit in pins if unit in figures[title]}
        assert max(counted.values()) > 0, f"tfmon was not at work in: {title}"
        for unit, figure in counted.items():
            assert figure <= pins[unit] * SCALES.get(unit, 1), f"{title}: {unit}"


def test_many_stacks_cost_what_one_does(added):
    [one], [sixteen] = (added(key).values() for key in ("stacks-1", "stacks-16"))
    assert sixteen[INSTRUCTIONS] < 1.2 * one[INSTRUCTIONS]
