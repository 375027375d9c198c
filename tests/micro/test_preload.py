"""TFLite Micro's arenas under the preload, against Micro's own figures and a bisection."""

import itertools
import re
import subprocess

import pytest

from tests.support import INFER

pytestmark = pytest.mark.native

# By model, the moment at which it needs the most room.
STAGES = {
    "convolutions": "invoking",
    "many_channels": "preparing",
    "chain": "planning",
    "large": "invoking",
    "stateful": "planning",
    "resource": "invoking",
    "while_growing": "planning",
}
# As Micro prints them, in the order of the table.
KINDS = [
    "TfLiteEvalTensor data",
    "Persistent TfLiteTensor data",
    "Persistent TfLiteTensor quantization data",
    "Persistent buffer data",
    "TfLiteTensor variable buffer data",
    "NodeAndRegistration struct",
    "Operator runtime data",
]


def notes_of(report):
    return {note["key"]: note["text"] for note in report["notes"]}


def rows_of(report, table, model):
    return [row for row in report[table] if row["arena"] == list(STAGES).index(model)]


@pytest.fixture(scope="module")
def every_model(shared_run, host, micro_model):
    steps = [(f"load:{micro_model(name)}", "print", "drop") for name in STAGES]
    return shared_run(*host, *itertools.chain(*steps))


@pytest.fixture(scope="module")
def bisected(shared_run, host, micro_model):
    steps = [f"bisect:{micro_model(name)}" for name in STAGES]
    sizes = shared_run(*host, *steps, "preserve", steps[2], preload=[]).stdout.split()
    return dict(zip([*STAGES, "preserved chain"], map(int, sizes), strict=True))


def test_head_and_tail_are_micros_own(every_model):
    for half in ("head", "tail"):
        own = list(map(int, re.findall(rf"Arena allocation {half} (\d+)", every_model.stderr)))
        assert len(own) == len(STAGES)
        assert [arena[f"{half}_bytes"] for arena in every_model.report["micro_arenas"]] == own
        assert every_model.report["micro_arena"][f"{half}_bytes"] == sum(own)


def test_the_allocations_are_micros_own(every_model):
    for kind, row in zip(KINDS, every_model.report["micro_allocations"], strict=True):
        own = re.findall(
            rf"'{kind}' used (\d+) .*requested (\d+) bytes for (\d+)", every_model.stderr
        )
        sums = [sum(int(figures[column]) for figures in own) for column in range(3)]
        assert [row["used_bytes"], row["requested_bytes"], row["count"]] == sums, kind


@pytest.mark.parametrize("name", STAGES)
def test_the_smallest_arena_is_what_a_bisection_finds(every_model, bisected, name):
    [arena] = rows_of(every_model.report, "micro_arenas", name)
    assert 0 <= arena["smallest_bytes"] - bisected[name] <= 64
    assert arena["set_while"] == STAGES[name]
    is_total_enough = bisected[name] < arena["head_bytes"] + arena["tail_bytes"] + 16
    assert is_total_enough == (STAGES[name] == "invoking")


def test_the_plan_has_each_tensor_with_its_life(every_model):
    tensors = rows_of(every_model.report, "micro_tensors", "convolutions")
    pixels = 16 * 16
    assert [
        (t["tensor"], t["bytes"], t["first_node"], t["last_node"], t["at_fullest"]) for t in tensors
    ] == [
        ("image", 4 * pixels, 0, 0, False),
        ("conv0", 8 * pixels, 0, 1, False),
        ("conv1", 64 * pixels, 1, 2, True),
        ("conv2", 32 * pixels, 2, 2, True),
    ]
    for a, b in itertools.pairwise(tensors):
        assert a["offset"] + a["bytes"] <= b["offset"] or b["offset"] + b["bytes"] <= a["offset"]
    ops = rows_of(every_model.report, "micro_ops", "convolutions")
    assert [op["alive_bytes"] for op in ops] == [12 * pixels, 72 * pixels, 96 * pixels]


def test_each_op_has_its_own_bytes(every_model):
    # A convolution keeps a multiplier and a shift, of 4 bytes each, for every channel.
    ops = rows_of(every_model.report, "micro_ops", "convolutions")
    fixed = [op["persistent_bytes"] - 8 * depth for op, depth in zip(ops, [8, 64, 32], strict=True)]
    assert min(fixed) > 0 and max(fixed) - min(fixed) < 16
    [svdf] = rows_of(every_model.report, "micro_ops", "stateful")
    assert (svdf["label"], svdf["scratch_bytes"]) == ("SVDF_0", 4 * 24)
    assert None not in [op["persistent_bytes"] for op in every_model.report["micro_ops"]]


def test_the_log_answers_at_once(run, host, micro_model, bisected):
    # This arena's end is not aligned, and it is still there when the program ends.
    done = run(*host, "size:100003", f"load:{micro_model('chain')}", "invoke", "keep")
    smallest = done.report["micro_arena"]["smallest_bytes"]
    assert 0 <= smallest - bisected["chain"] <= 64
    screen = " ".join(done.first_screen.split())
    assert f"smallest arena is {smallest:,} B" in screen
    assert "is too small" in screen and "no bound for a board" in screen
    assert "[[ Table ]]: Arena" in done.log and "full TFLite's sizes" not in done.log
    assert "no_runtime" not in notes_of(done.report)


def test_scratch_outlasts_invokes_in_a_small_head(run, host, micro_model):
    report = run(*host, f"load:{micro_model('stateful')}", "invoke").report
    assert [op["scratch_bytes"] for op in report["micro_ops"]] == [4 * 24]
    assert [t["bytes"] for t in report["micro_tensors"] if t["scratch"]] == [4 * 24]


def test_what_cannot_be_known_is_unknown(run, host, micro_model, bisected):
    too_small = (f"size:{bisected['convolutions'] - 1024}", f"load:{micro_model('convolutions')}")
    overwritten = ("size:50000", f"load:{micro_model('wide_stateful')}", "invoke", "drop")
    report = run(*host, *too_small, *overwritten).report
    failed, worked = report["micro_arenas"]
    assert (failed["smallest_bytes"], failed["head_bytes"]) == (None, None)
    assert "had not succeeded" in notes_of(report)["micro_arena_unread"]
    assert report["micro_arena"]["smallest_bytes"] == worked["smallest_bytes"] is not None
    assert [op["scratch_bytes"] for op in report["micro_ops"]] == [None]


def test_an_arena_without_records_and_with_the_linear_planner(
    run, host, micro_model, bisected, every_model
):
    again = (f"load:{micro_model('chain')}", "drop") * 20
    report = run(*host, "preserve", *again).report
    [arena] = report["micro_arenas"]
    assert (arena["recording"], arena["preserved"]) == (False, True)
    assert 0 <= arena["smallest_bytes"] - bisected["preserved chain"] <= 64
    printed = every_model.stderr.split("Arena allocation total")[1 + list(STAGES).index("chain")]
    for kind, row in zip(KINDS, report["micro_allocations"], strict=True):
        own = re.search(rf"'{kind}' used (\d+)", printed)
        assert row["used_bytes"] == pytest.approx(int(own[1]) if own else 0, abs=15), kind


def test_a_static_arena_gets_the_command(run, tmp_path):
    """The program has only what a stripped Micro is known by, since the wheel has no headers."""
    (tmp_path / "static.c").write_text(
        "#include <math.h>\n"
        "#include <stdio.h>\n"
        "char arena[200000];\n"
        "int main(int count, char** words) {\n"
        '  if (frexp(count, &count) > 1) printf("Failed to resize buffer. Requested: %u", count);\n'
        "  return 0;\n"
        "}\n"
    )
    subprocess.run(["cc", "-s", "static.c", "-o", "static", "-lm"], cwd=tmp_path, check=True)
    notes = notes_of(run(tmp_path / "static").report)
    assert list(notes) == ["micro_arena_unseen"]
    assert "TFLite Micro" in notes["micro_arena_unseen"]
    assert "tfmon inspect PID" in notes["micro_arena_unseen"]


def test_on_litert_the_tables_are_not_micros_sizes(run, tfmon, micro_model):
    done = run(*INFER, micro_model("chain"), "--invokes", 1)
    assert done.report["micro_arena"]["smallest_bytes"] is None
    assert (
        "TFLite Micro needs other sizes" in tfmon("report", done.capture, "--table", "arena").stdout
    )
