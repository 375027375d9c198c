import re
import subprocess

import pytest

from tests.export.samples import (
    HOSTILE_AS_TEXT,
    KEPT_BYTES,
    MODEL_HOSTILE_AS_TEXT,
    PASSING_BYTES,
    label_of,
)
from tests.support import MODELS


def number(text):
    return int(text.replace(",", ""))


class Printed:
    """What ms_print makes of a file."""

    def __init__(self, path):
        argv = ["ms_print", "--threshold=0", path]
        result = subprocess.run(argv, capture_output=True, text=True, check=True)
        assert result.stderr == ""
        self.text = result.stdout
        rows = re.findall(r"^ *\d+ +([\d,]+) +([\d,]+) +[\d,]+ +0 +0$", self.text, re.MULTILINE)
        self.times = [number(time) for time, _ in rows]
        self.totals = [number(total) for _, total in rows]
        self.peak = self.totals[int(re.search(r"(\d+) \(peak\)", self.text)[1])]
        _, self.peak_tree, self.end_tree = self.text.split("(heap, arenas and dynamic tensors)")


def entries(tree, depth):
    """The bytes and the label of each entry at one depth: 0 for allocators, 1 for owners."""
    pattern = rf"^[| ]{{{2 * depth}}}->[\d.]+% \(([\d,]+)B\) (.*)$"
    return [(number(size), label) for size, label in re.findall(pattern, tree, re.MULTILINE)]


@pytest.mark.parametrize("capture", ["dynamic", "looping", "wrapped"])
def test_the_peak_and_the_end_are_the_reports(export, request, capture):
    run = request.getfixturevalue(capture)
    printed = Printed(export(run, "massif").path)
    total = run.report["total"]
    assert printed.peak == max(printed.totals) == total["peak_bytes"]
    assert printed.totals[-1] == total["live_bytes"]
    assert printed.times == sorted(printed.times)
    for depth in (0, 1):
        assert sum(size for size, _ in entries(printed.peak_tree, depth)) == total["peak_bytes"]
        assert sum(size for size, _ in entries(printed.end_tree, depth)) == total["live_bytes"]


def test_the_peak_tree_names_the_ops(export, infer, model):
    run = infer(model("mobilenet_v2"), invokes=1)
    owners = entries(Printed(export(run, "massif").path).peak_tree, 1)
    holding = [op for op in run.report["ops"] if op["bytes_at_peak"] > 0]
    assert holding
    assert {(op["bytes_at_peak"], label_of(op)) for op in holding} <= set(owners)


def test_a_wrapped_buffer_starts_from_the_live_total_and_says_so(export, wrapped, dynamic):
    result = export(wrapped, "massif")
    printed = Printed(result.path)
    # The buffer holds steady invokes, which stand on Python's and the runtime's few megabytes.
    assert printed.times[0] > 0
    assert min(printed.totals[:2]) > 0.5 * dynamic.report["total"]["peak_bytes"]
    for text in (result.messages, printed.text):
        assert re.search(r"oldest \d+ of \d+ events are missing", text)


@pytest.mark.parametrize(
    ("settings", "caveat"),
    [
        ({"TFMON_BUFFER_FULL": "drop", "TFMON_BUFFER_EVENTS": 64}, "newest"),
        ({"TFMON_BUFFER_EVENTS": 0}, "Events were off"),
    ],
)
def test_a_peak_without_events_is_still_shown(export, infer, settings, caveat):
    run = infer(MODELS / "dynamic_where.tflite", "--builtin", **settings)
    printed = Printed(export(run, "massif").path)
    assert printed.peak == run.report["total"]["peak_bytes"]
    assert caveat in printed.text
    assert "No event shows when the peak was" in printed.text


def test_stacks_hang_below_their_owner(export, known_blocks):
    printed = Printed(export(known_blocks("opening", TFMON_STACKS="64K"), "massif").path)
    assert (KEPT_BYTES + PASSING_BYTES, "opening") in entries(printed.peak_tree, 1)
    size, frame = entries(printed.end_tree, 2)[0]
    assert size == KEPT_BYTES
    assert re.fullmatch(r"shop::Reserve\(int\) \(known_blocks.cc:\d+\)", frame)


def test_hostile_names_stay_text(export, hostile_scope, infer, model):
    printed = Printed(export(hostile_scope, "massif").path)
    name = HOSTILE_AS_TEXT.replace("#", "\\x23")
    assert (KEPT_BYTES, name) in entries(printed.end_tree, 1)
    assert re.search(rf"^Command: .* {re.escape(name)}$", printed.text, re.MULTILINE)
    # Large enough for the tensor to be alive at the peak.
    run = infer(model("hostile", 2_000_000), "--builtin", invokes=1)
    assert f"tensor {MODEL_HOSTILE_AS_TEXT}" in Printed(export(run, "massif").path).peak_tree
