import itertools

from tests.cli.tools import ONE_THREAD, SERVICE, WHERE, ask, output_of
from tests.export.metrics import Metrics
from tests.export.samples import (
    ALLOCATORS,
    HOSTILE,
    HOSTILE_AS_TEXT,
    INVOKES,
    KEPT_BYTES,
    PASSING_BYTES,
)
from tests.support import INFER, MODELS


def test_totals_are_the_reports_and_the_ops_add_up_to_them(export, dynamic):
    metrics = Metrics(export(dynamic, "prometheus", "--per-op").path)
    assert metrics.values("invokes_total", pid=dynamic.pid) == [INVOKES]
    assert metrics.values("info", attached="kernels", ended="exit") == [1]
    peak = dynamic.report["total"]["peak_bytes"]
    assert metrics.sum("process_peak_bytes") == metrics.sum("op_at_peak_bytes") == peak
    for allocator in ALLOCATORS:
        figures = dynamic.report["allocators"][allocator]
        assert metrics.values("peak_bytes", allocator=allocator) == [figures["peak_bytes"]]
        for key in ("live_bytes", "allocations", "frees", "allocated_bytes"):
            metric = key if key == "live_bytes" else f"{key}_total"
            assert metrics.values(metric, allocator=allocator) == [figures[key]]
            assert metrics.sum(f"op_{metric}", allocator=allocator) == figures[key]


def test_each_op_has_its_figures(export, looping):
    metrics = Metrics(export(looping, "prometheus", "--per-op").path)
    assert any(op["tensor_bytes"] for op in looping.report["ops"])
    for op in looping.report["ops"]:
        place = {key: op[key] for key in ("model", "subgraph", "node", "phase")} | {
            "op": op["name"]
        }
        for metric, allocator, key in [
            ("op_allocated_bytes_total", "heap", "allocated_bytes"),
            ("op_peak_bytes", "heap", "peak_bytes"),
            ("op_at_peak_bytes", "heap", "bytes_at_peak"),
            ("op_allocated_bytes_total", "dynamic", "tensor_bytes"),
        ]:
            assert metrics.sum(metric, allocator=allocator, **place) == op[key]


def test_many_ops_and_leaks_give_few_series(export, play):
    ops, leaked = 60, 5000
    blocks = itertools.count(1)

    def invoke():
        op = "op_begin ADD 0 {}; malloc {} {}; op_end;"
        body = "".join(op.format(node, next(blocks), leaked) for node in range(ops))
        return f"subgraph_begin 0 main; {body} subgraph_end;"

    run = play("".join(invoke() for _ in range(40)))
    few, each = (Metrics(export(run, "prometheus", *flags).path) for flags in ([], ["--per-op"]))
    assert len(few.series) < 100 and len(each.series) > 6 * ops
    assert [name for name, _, _ in few.series if name.startswith("op_")] == []
    assert len(each.values("finding_bytes")) > len(few.values("finding_bytes"))
    assert few.sum("finding_bytes") == each.sum("finding_bytes")


INVOKE_EACH_ONCE_MORE = """
import sys
import infer
interpreters = [infer.load(path, builtin=True) for path in sys.argv[1:]]
for invokes, interpreter in enumerate(interpreters):
    for _ in range(invokes):
        interpreter.invoke()
"""


def test_only_the_ten_busiest_models_are_named(export, run, tmp_path):
    paths = [tmp_path / f"{number}.tflite" for number in range(14)]
    for number, path in enumerate(paths):
        path.write_bytes((MODELS / "tiny_ops.tflite").read_bytes() + bytes(16 * number))
    env = {"PYTHONPATH": INFER[1].parent}
    finished = run(INFER[0], "-c", INVOKE_EACH_ONCE_MORE, *paths, env=env)
    for flags, named in [([], paths[4:]), (["--per-op"], paths)]:
        models = Metrics(export(finished, "prometheus", *flags).path).labels("model_info")
        assert {labels["path"] for labels in models} == set(map(str, named))


def test_findings_are_the_reports(export, wrapped):
    metrics = Metrics(export(wrapped, "prometheus").path)
    findings = sorted(finding["bytes"] for finding in wrapped.report["findings"])
    assert sorted(metrics.values("finding_bytes")) == findings != []
    assert metrics.sum("resident_bytes") > 0


def test_a_running_process_can_be_scraped_again_and_again(export, run):
    live = run.start(*SERVICE, env=ONE_THREAD)
    assert live.process.stdout.readline() == "ready\n"
    allocated = []
    for invokes in (20, 40, 60):
        ask(live)
        metrics = Metrics(export(live, "prometheus", "--per-op").path)
        unique = {"op": "UNIQUE", "phase": "invoke"}
        assert metrics.values("info", ended="running") == [1]
        assert metrics.values("op_calls_total", **unique) == [invokes]
        assert metrics.sum("op_live_bytes", allocator="dynamic") > 0
        allocated.append(metrics.sum("op_allocated_bytes_total", allocator="heap", **unique))
    assert allocated[2] - allocated[1] == allocated[1] - allocated[0] > 0
    assert live.wait().status == 0


def test_what_is_unknown_is_absent(export, known_blocks):
    metrics = Metrics(export(known_blocks("opening"), "prometheus").path)
    assert metrics.values("live_bytes", allocator="arena") == []
    assert metrics.values("invokes_total") == []
    # An alert needs its metric at all times.
    assert metrics.values("leak_found") == metrics.values("leak_verdict_known") == [0]
    assert metrics.values("resident_bytes", part="arenas") == []
    assert metrics.values("resident_bytes", part="code_and_libraries") != []
    assert metrics.values("note_info", note="no_runtime") == [1]


def test_without_malloc_nothing_is_said_of_the_heap_or_the_peak(export, run, build, library):
    argv = (build.file("tests/export/known_blocks"), "opening", "arena")
    jemalloc_first = run(*argv, preload=["libjemalloc.so.2", library])
    metrics = Metrics(export(jemalloc_first, "prometheus", "--per-op").path)
    assert metrics.values("note_info", note="malloc_unseen") == [1]
    assert metrics.values("live_bytes", allocator="arena") == [9000]
    assert [name for name, labels, _ in metrics.series if labels.get("allocator") == "heap"] == []
    assert [name for name, _, _ in metrics.series if "at_peak" in name] == []
    assert metrics.values("process_peak_bytes") == []


def test_two_programs_that_are_both_pid_1_share_no_series(run, tfmon, library, tmp_path):
    series = []
    for _ in range(2):
        in_container = ("unshare", "--pid", "--fork", "env", f"LD_PRELOAD={library}")
        folder = run(*in_container, *INFER, WHERE, preload=[], env={"TFMON_LABEL": "shop"}).output
        output_of(tfmon("export", "--to", "prometheus", "-o", tmp_path / "out", folder))
        metrics = Metrics(tmp_path / "out")
        assert {(each["pid"], each["label"]) for _, each, _ in metrics.series} == {("1", "shop")}
        series.append({(name, *labels.items()) for name, labels, _ in metrics.series})
    assert series[0].isdisjoint(series[1])


def test_hostile_names_stay_text(export, known_blocks):
    metrics = Metrics(
        export(known_blocks(HOSTILE, TFMON_LABEL=HOSTILE), "prometheus", "--per-op").path
    )
    assert metrics.values("info", label=HOSTILE_AS_TEXT) == [1]
    assert metrics.values("op_live_bytes", op=HOSTILE_AS_TEXT) == [KEPT_BYTES]
    assert metrics.values("op_peak_bytes", op=HOSTILE_AS_TEXT) == [KEPT_BYTES + PASSING_BYTES]
