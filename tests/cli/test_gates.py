"""tfmon diff and tfmon check."""

import json
import re
import shutil

import pytest

from tests.cli.tools import ONE_THREAD, SERVICE, WHERE, output_of, refusal_of, rows_of
from tests.support import INFER


@pytest.fixture
def check(tfmon):
    def judge(result, *limits):
        verdict = tfmon("check", result.capture, *limits)
        return verdict.returncode, " ".join(verdict.stdout.split())

    return judge


def test_diff_finds_the_one_change(tfmon, run, two_ops):
    before, after = run(two_ops, "FIRST", 2_000_000), run(two_ops, "FIRST", 1_500_000)
    diff = json.loads(output_of(tfmon("diff", "--json", before.output, after.output)))
    assert [(op["label"], op["change_bytes"]) for op in diff["ops"]] == [("FIRST_0", -500_000)]
    assert [row["key"] for row in diff["totals"][:3]] == ["footprint", "working_set", "peak"]
    assert diff["totals"][2]["change_bytes"] == -500_000
    text = output_of(tfmon("diff", after.capture, before.capture))
    assert re.search(r"FIRST_0 +1.50 MB +2.00 MB +\+500 kB +\+33.3%", text)
    assert "No op changed" in output_of(tfmon("diff", after.capture, after.capture))


def test_diff_shows_what_xnnpack_costs(tfmon, builtin, xnnpack):
    rows = rows_of(tfmon("diff", "--csv", builtin.capture, xnnpack.capture))
    ops = [row for row in rows if row["table"] == "ops"]
    assert (ops[0]["name"], ops[0]["only_in"]) == ("TfLiteXNNPackDelegate", "after")
    changes = [abs(int(row["change_bytes"])) for row in ops]
    assert changes == sorted(changes, reverse=True)
    parts = {row["key"]: int(row["change_bytes"]) for row in rows if row["table"] == "parts"}
    assert parts.pop("rss") == sum(parts.values())
    # That sum holds whatever the parts are, since `unexplained` is the remainder.
    assert abs(parts["unexplained"]) < 0.1 * parts["delegate_setup"]
    before, after = (run.report["breakdown"]["parts"] for run in (builtin, xnnpack))
    assert parts == {key: after[key] - before[key] for key in after}
    assert parts["delegate_setup"] > 10e6
    text = output_of(tfmon("diff", builtin.capture, xnnpack.capture, "-g", "type"))
    assert "CONV_2D " in text
    assert "Delegate workspace ~" in text and "Arenas ~" not in text


def test_arenas_that_were_not_seen_are_unknown(tfmon, run, model, builtin):
    command = (*INFER, model("mobilenet_v2"), "--builtin", "--invokes", 2)
    blind = run(*command, env=ONE_THREAD | {"TFMON_ATTACH": "off"})
    rows = rows_of(tfmon("diff", "--csv", builtin.capture, blind.capture))
    arenas = next(row for row in rows if row["key"] == "arena_peak")
    assert int(arenas["before_bytes"]) > 224 * 224 * 3 * 4
    assert arenas["after_bytes"] == arenas["change_bytes"] == "unknown"
    assert "arena unknown, dynamic unknown" in output_of(tfmon("top", blind.capture))
    assert re.search(r"arena( +unknown){5}\n", output_of(tfmon("report", blind.capture)))


def test_a_program_with_no_runtime_has_no_arenas(tfmon, run):
    assert "arena 0 B, dynamic 0 B" in output_of(tfmon("top", run("true").capture))


def test_diff_names_each_kind_of_finding_that_one_run_lacks(tfmon, where, xnnpack):
    assert where.report["findings"]
    text = output_of(tfmon("diff", where.capture, xnnpack.capture))
    assert text.endswith("\nFound only before: steady_state_allocation\n")
    assert "Found only" not in output_of(tfmon("diff", where.capture, where.capture))


def test_diff_matches_models_that_were_loaded_in_another_order(tfmon, run):
    script = (
        "import sys; from tests.models import infer\n"
        "for path in sys.argv[1:]: infer.run(infer.load(path, builtin=True))"
    )
    models = [WHERE, WHERE.with_name("tiny_ops.tflite")]
    runs = [run(INFER[0], "-c", script, *order, env=ONE_THREAD) for order in (models, models[::-1])]
    diff = json.loads(output_of(tfmon("diff", "--json", runs[0].capture, runs[1].capture)))
    assert [op for op in diff["ops"] if op["only_in"]] == []
    first, second = ([model["path"] for model in each.report["models"]] for each in runs)
    assert first == second[::-1] != second


def test_peak_is_judged_to_the_byte(check, run, two_ops):
    result = run(two_ops, "FIRST", 3_000_000)
    peak = result.report["total"]["peak_bytes"]
    assert check(result, "--max-peak", peak)[0] == 0
    status, text = check(result, "--max-peak", peak - 1)
    assert status == 1
    assert "FIRST_0 held 3.00 MB" in text
    assert [check(result, "--max-peak", size)[0] for size in ("64M", "2 MiB", "1.5gb")] == [0, 1, 0]


def test_invoke_allocations_name_the_op(check, where):
    status, text = check(where, "--max-invoke-allocations", 100)
    assert status == 1
    assert 400 < float(re.search(r"UNIQUE_6 makes ([\d.]+) per invoke", text)[1]) < 600
    assert check(where, "--max-invoke-allocations", "1,000")[0] == 0


def test_leaks_fail_and_a_clean_loop_passes(check, where, run):
    status, text = check(where, "--no-leaks")
    assert status == 0
    assert re.match(r"PASS --no-leaks: the run had 30 invokes, .* small as .*B per invoke", text)
    status, text = check(run(*SERVICE, 100_000, stdin="\n\n\n", env=ONE_THREAD), "--no-leaks")
    assert status == 1
    assert re.search(r"leak_per_invoke: 10\d kB per invoke in application, outside TFLite", text)


def test_baseline_names_the_op_that_grew(check, run, two_ops):
    baseline, grown = run(two_ops, "FIRST", 2_000_000), run(two_ops, "FIRST", 2_400_000)
    status, text = check(grown, "--baseline", baseline.capture)
    assert status == 1
    assert "FIRST_0: 400 kB more" in text
    for growth, expected in (("25 %", 0), ("400kB", 0), ("399999", 1)):
        assert check(grown, "--baseline", baseline.output, "--max-growth", growth)[0] == expected
    assert check(baseline, "--baseline", grown.capture)[0] == 0


@pytest.mark.parametrize("limit", [["--no-leaks"], ["--max-invoke-allocations", 10**6]])
@pytest.mark.parametrize(
    ("invokes", "env", "cause"),
    [(1, {}, "too few invokes"), (30, {"TFMON_ATTACH": "off"}, "no ops were seen")],
)
def test_never_passes_without_ops_or_invokes(check, run, limit, invokes, env, cause):
    status, text = check(run(*INFER, WHERE, "--invokes", invokes, env=env), *limit)
    assert status == 2
    assert cause in text


def test_never_passes_a_run_that_was_paused_or_killed(check, run, two_ops):
    paused = run(two_ops, "FIRST", 100, env={"TFMON_START_PAUSED": 1})
    assert check(paused, "--max-peak", "1G")[0] == 2
    killed = run(two_ops, "FIRST", 2_000_000, "kill", status=-9)
    assert check(killed, "--max-peak", "1G")[0] == 2
    assert check(killed, "--max-peak", "1G", "--allow-unfinished")[0] == 0
    assert check(killed, "--max-peak", "1M", "--no-leaks")[0] == 1


def test_never_picks_one_of_several_captures(tfmon, run, two_ops):
    tree = run("sh", "-c", '"$0" FIRST 100; "$0" SECOND 200; exit', two_ops).output
    assert output_of(tfmon("check", tree, "--max-peak", "1G")).count("PASS") == 2
    shutil.copy(run(two_ops, "THIRD", 300).capture, tree)
    assert "4 captures" in refusal_of(tfmon("check", tree, "--max-peak", "1G"))


@pytest.mark.parametrize(
    ("limit", "files"),
    [
        ("--max-footprint", []),
        ("--max-anonymous", []),
        ("--max-working-set", ["Pages of files that invokes read"]),
        ("--max-rss", ["Code and libraries", "Model file mappings"]),
    ],
)
def test_a_failure_names_files_only_if_its_figure_has_them(tfmon, builtin, limit, files):
    result = tfmon("check", builtin.capture, limit, "1M")
    parts = re.findall(r"^    (.*):", result.stdout, re.MULTILINE)
    assert result.returncode == 1 and "Arenas" in parts
    assert sorted(part for part in parts if re.search("file|Code", part)) == files
