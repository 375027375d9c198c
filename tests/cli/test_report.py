"""tfmon report."""

import json
import re
import shutil

import pytest

from tests.cli.tools import ONE_THREAD, WHERE, output_of, refusal_of, rows_of
from tests.support import INFER, MODELS, ROOT

HOSTILE = '=1+1,"</script>\x1b[31m\n'


@pytest.mark.parametrize(
    ("flags", "suffix"), [([], ".log"), (["--csv"], ".csv"), (["--json"], ".json")]
)
def test_prints_what_the_library_wrote(tfmon, where, flags, suffix):
    assert (
        output_of(tfmon("report", "--no-symbols", *flags, where.capture))
        == where.capture.with_suffix(suffix).read_text()
    )


def test_figures_are_the_programs(tfmon, run, two_ops):
    capture = run(two_ops, "FIRST", 2_500_000).capture
    rows = rows_of(tfmon("report", "--csv", "--table", "ops", capture))
    columns = ("label", "calls", "allocations", "allocated_bytes", "live_bytes", "peak_bytes")
    assert [[row[column] for column in columns] for row in rows] == [
        ["FIRST_0", "1", "1", "2500000", "2500000", "2500000"],
        ["BRIEF_1", "1", "3", "3000", "0", "1000"],
    ]
    ops = output_of(tfmon("report", "--table", "ops", capture))
    assert re.search(r"BRIEF_1 +1 +3 +3.00 kB +1.00 kB +0 B\n", ops)
    assert "\n  BRIEF_1 " not in output_of(tfmon("report", capture))
    assert "2,500,000 B" in output_of(tfmon("report", "--bytes", capture))


def test_the_first_screen_answers(xnnpack):
    screen = xnnpack.log.split("\nFindings")[0]
    assert len(screen.splitlines()) <= 45
    assert re.findall(r"^\w.*\?$", screen, re.M) == [
        "How much memory does it need?",
        "Where does that go?",
        "Does it grow?",
        "What should I do?",
    ]
    footprint = xnnpack.report["footprint_bytes"] / 1e6
    assert f"It needs {footprint:.1f} MB." in screen
    parts = re.findall(r" ([\d.]+) ([kM])B +[\d.]+%", screen)
    total = sum(float(size) / (1000 if unit == "k" else 1) for size, unit in parts)
    assert total == pytest.approx(footprint, rel=0.02)
    assert max(map(len, xnnpack.log.splitlines())) <= 100


def test_csv_agrees_with_json_and_carries_the_micro_tables(tfmon, where):
    rows = rows_of(tfmon("report", "--csv", where.capture))
    ops = [row for row in rows if row["table"] == "ops"]
    assert "UNIQUE_6" in [row["label"] for row in ops]
    for row, op in zip(ops, where.report["ops"], strict=True):
        assert {key: row[key] for key in op} == {key: str(value) for key, value in op.items()}
    arena = {row["Arena"]: int(row["Bytes"]) for row in rows if row["table"] == "arena"}
    assert arena["Total"] == arena["Head"] + arena["Tail"] > 0
    assert [row["Id"] for row in rows if row["table"] == "allocations"] == list("0123456")


def test_micros_arena_is_the_block_that_was_allocated(tfmon, builtin):
    # The table is read from the planner, and the allocator's figure is counted from its blocks.
    total = rows_of(tfmon("report", "--csv", "--table", "arena", builtin.capture))[0]
    allocated = builtin.report["allocators"]["arena"]["peak_bytes"]
    assert int(total["Bytes"]) == pytest.approx(allocated, abs=128)


def test_the_manual_has_every_json_key(where):
    def keys_of(value):
        if isinstance(value, dict):
            return set(value).union(*map(keys_of, value.values()))
        return set().union(*map(keys_of, value)) if isinstance(value, list) else set()

    manual = (ROOT / "docs/report.md").read_text()
    assert {
        key for key in keys_of(where.report) if not re.search(rf"`{key}(\[\])?`", manual)
    } == set()


def test_sorts_filters_and_limits(tfmon, where):
    def ops(*flags):
        return json.loads(output_of(tfmon("report", "--json", where.capture, *flags)))["ops"]

    assert [op["label"] for op in ops("--sort", "Allocations", "-n", 1)] == ["UNIQUE_6"]
    assert {op["name"] for op in ops("--op", "uniq,where")} == {"UNIQUE", "WHERE"}
    assert [op["label"] for op in ops("--node", 6, "--phase", "prepare")] == ["UNIQUEPrepare_6"]
    nodes = [op["node"] for op in ops("--sort", "node")]
    assert nodes == sorted(nodes) != [op["node"] for op in ops()]
    assert ops("--sort", "node", "--reverse") == ops("--sort", "node")[::-1]


@pytest.fixture(scope="module")
def with_stacks(shared_run):
    env = ONE_THREAD | {"TFMON_STACKS": "1K"}
    return shared_run(*INFER, WHERE, "--builtin", "--invokes", 3, env=env)


@pytest.mark.parametrize(
    ("table", "column"),
    [
        ("breakdown", "resident_bytes"),
        ("ops", "steady_bytes"),
        ("owners", "arena_bytes_at_peak"),
        ("allocators", "allocations"),
        ("peak", "arena_bytes_at_peak"),
        ("allocations", "Used"),
        ("call-sites", "allocations"),
    ],
)
def test_any_table_sorts_by_any_column(tfmon, with_stacks, table, column):
    def figures(*flags):
        command = ("report", "--no-symbols", "--csv", "-t", table, with_stacks.capture)
        return [int(row[column]) for row in rows_of(tfmon(*command, *flags))]

    expected = sorted(figures(), reverse=True)
    assert figures() != expected
    assert figures("--sort", column) == expected
    assert figures("--sort", column.upper(), "--reverse", "-n", 2) == expected[::-1][:2]


@pytest.mark.parametrize(
    ("table", "heading", "column"),
    [
        ("ops", "Allocs", "allocations"),
        ("ops", "Op_node", "label"),
        ("ops", "Tensor allocs", "tensor_allocations"),
        ("tensors", "Tensor", "tensor"),
        ("breakdown", "Reserved", "reserved_bytes"),
        ("breakdown", "Share", "resident_bytes"),
        ("peak", "ARENA", "arena_bytes_at_peak"),
    ],
)
def test_a_heading_sorts_as_its_column_does(tfmon, where, table, heading, column):
    def rows(*flags):
        return rows_of(tfmon("report", "--csv", "-t", table, where.capture, *flags))

    assert rows("--sort", heading) == rows("--sort", column) != rows()


def test_every_heading_of_the_log_is_a_sort_key(tfmon, xnnpack):
    for table in ("layers", "breakdown", "ops", "owners", "peak", "sites", "subgraphs", "models"):
        command = ("report", "--no-symbols", "--width", 400, "-t", table, xnnpack.capture)
        for heading in re.split(" {2,}", output_of(tfmon(*command)).splitlines()[1].strip()):
            result = tfmon(*command, "--sort", heading.split(" (")[0])
            assert result.returncode == 0 and "no effect" not in result.stderr, (table, heading)


@pytest.mark.parametrize(("table", "key"), [("tensors", "tensors"), ("call-sites", "call_sites")])
def test_filters_act_on_a_named_table_and_leave_the_whole_json(tfmon, with_stacks, table, key):
    def report(*flags):
        return output_of(tfmon("report", with_stacks.capture, "--op", "unique", *flags))

    rows = with_stacks.report[key]
    expected = [row for row in rows if row["name"] == "UNIQUE"]
    assert 0 < len(expected) < len(rows)
    assert json.loads(report("--json", "-t", table)) == {key: expected}
    assert json.loads(report("--json"))[key] == rows
    assert set(re.findall(r"\b([A-Z_]+?)(?:Prepare)?_\d+\b", report("-t", table))) == {"UNIQUE"}


def test_says_when_a_flag_has_no_column_to_act_on(tfmon, where):
    result = tfmon("report", "-t", "models", "--phase", "init", "--model", 0, where.capture)
    assert "dynamic_where.tflite" in output_of(result)
    assert result.stderr == "tfmon: --phase has no effect: there is no such column in models\n"


def test_the_process_table_is_about_the_process(tfmon, where):
    (row,) = rows_of(tfmon("report", "--csv", "--table", "process", where.capture))
    assert f"{WHERE} --builtin --invokes 30" in row["command_line"]
    assert int(row["highest_rss_bytes"]) == where.report["memory_usage"]["mem_footprint_kb"] * 1024
    assert int(row["events_kept"]) == where.report["events"]["kept"] > 0


@pytest.mark.parametrize(
    ("grouping", "key"),
    [("node", "node"), ("type", "name"), ("subgraph", "subgraph"), ("phase", "phase")],
)
def test_groups_add_up(tfmon, where, grouping, key):
    expected = {}
    for op in where.report["ops"]:
        expected[str(op[key])] = expected.get(str(op[key]), 0) + op["allocated_bytes"]
    rows = rows_of(tfmon("report", "--csv", "-t", "ops", "--group-by", grouping, where.capture))
    assert {row[key]: int(row["allocated_bytes"]) for row in rows} == expected


def test_shows_subgraphs_apart(run):
    log = run(*INFER, MODELS / "while_growing.tflite", "--builtin").log
    assert sorted(re.findall(r"^  Subgraph(\d) ", log.split("\nSubgraphs\n")[1], re.M)) == list(
        "012"
    )


def test_takes_a_process_tree_even_with_a_bad_capture(tfmon, run, two_ops):
    tree = run("sh", "-c", '"$0" FIRST 10000; "$0" SECOND 20000; exit', two_ops).output
    text = output_of(tfmon("report", tree))
    answers, each = text.split("3 captures")
    assert "Its 3 processes together need" in answers and "One run of 3 processes" in answers
    assert each.index("FIRST_0") < each.index("SECOND_0")
    reports = json.loads(output_of(tfmon("report", "--json", tree)))
    rows = rows_of(tfmon("report", "--csv", "-t", "ops", tree))
    assert {int(row["pid"]) for row in rows} == {report["pid"] for report in reports[1:]}

    (tree / "bad.tfmon").write_text("not a capture")
    result = tfmon("report", tree)
    assert (result.returncode, result.stdout) == (2, text)
    assert "bad.tfmon" in result.stderr


def test_points_from_a_log_to_its_capture(tfmon, where):
    assert f"try {where.capture}" in refusal_of(tfmon("report", where.capture.with_suffix(".log")))


def test_says_when_it_cannot_write(tfmon, where):
    with open("/dev/full", "w") as full:
        assert tfmon("report", where.capture, capture_output=False, stdout=full).returncode == 2


def test_csv_of_a_killed_run_says_so(tfmon, run, two_ops):
    capture = run(two_ops, "FIRST", 100, "kill", status=-9).capture
    assert "did not end cleanly" in tfmon("report", "--csv", capture).stderr


def test_resolves_the_call_sites_that_the_log_leaves_as_offsets(tfmon, run, two_ops):
    result = run(two_ops, "FIRST", 50_000, env={"TFMON_STACKS": "10K"})
    assert re.search(r"  FIRST_0\n    peak 50.0 kB.*\n      two_ops\+0x", result.log)
    assert re.search(
        r"  FIRST_0\n.*\n.*KeepBlock.*two_ops.cc:\d+", output_of(tfmon("report", result.capture))
    )
    assert output_of(tfmon("report", "--no-symbols", result.capture)) == result.log


@pytest.mark.parametrize("columns", [50, 80, 160])
def test_fits_the_terminal(terminal, xnnpack, columns):
    tables = "summary,findings,breakdown,ops,allocators,peak,delegates,process"
    screen = terminal(
        "report", "-t", tables, xnnpack.capture, columns=columns, env={"NO_COLOR": "1"}
    )
    assert screen.finish() == 0
    assert b"\x1b" not in screen.raw
    assert max(map(len, screen.raw.decode().splitlines())) <= columns


def test_colours_only_a_terminal(terminal, tfmon, where):
    screen = terminal("report", where.capture)
    assert screen.finish() == 0
    assert b"\x1b[1m" in screen.raw
    plain = re.sub(r"\x1b\[[\d;]*m|\r", "", screen.raw.decode())
    assert plain == output_of(tfmon("report", where.capture))
    assert "\x1b[1m" in output_of(tfmon("report", "--color", "always", where.capture))


def test_hostile_names_stay_text(tfmon, run, model, two_ops, tmp_path):
    tensors = run(*INFER, model("hostile"), "--builtin")
    program = shutil.copy(two_ops, tmp_path / "a\x1b[31m\nb")
    op = run(program, HOSTILE, 100)
    assert tensors.report["tensors"][0]["tensor"].startswith('=1+1,"</script>')
    assert HOSTILE in [row["name"] for row in op.report["ops"]]
    for table, column, result in (("tensors", "tensor", tensors), ("ops", "name", op)):
        cells = [
            row[column] for row in rows_of(tfmon("report", "--csv", "-t", table, result.capture))
        ]
        assert any(cell.startswith("'=1+1,\"</script>") for cell in cells)
        for command in (
            ["report"],
            ["report", "--json"],
            ["top"],
            ["check", "--max-peak", 0],
            ["diff", op.capture],
        ):
            printed = tfmon(*command, result.capture)
            assert printed.stdout
            assert (printed.stdout + printed.stderr).replace("\n", "").isprintable()
