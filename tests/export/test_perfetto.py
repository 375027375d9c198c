import json
import re
import shutil
import signal
from types import SimpleNamespace

import pytest

from tests.export.samples import (
    ALLOCATORS,
    HOSTILE_AS_TEXT,
    INVOKES,
    KEPT_BYTES,
    MODEL_HOSTILE_AS_TEXT,
    PASSING_BYTES,
    label_of,
)
from tests.export.stepping import start_script, stopped
from tests.export.trace_processor import start_trace_processor
from tests.support import MODELS

INVOKE_FOR_EVER = """
import sys
import infer
interpreter = infer.load(sys.argv[1], builtin=True)
infer.run(interpreter, 50)
print("ready", flush=True)
infer.run(interpreter, 10**9)
"""


@pytest.fixture(scope="module")
def processor(tmp_path_factory):
    with start_trace_processor(tmp_path_factory.mktemp("engine")) as started:
        yield started


@pytest.fixture
def trace_of(export, processor):
    def load(run):
        path = export(run, "perfetto").path
        json.loads(path.read_text())  # Stricter than Perfetto's parser.
        processor.load(path)
        return processor

    return load


def levels(trace, allocator):
    rows = trace.query(
        "select value from counter join process_counter_track track on track.id = track_id "
        f"where name = '{allocator} bytes' order by ts, counter.id"
    )
    return [value for (value,) in rows]


def test_counters_follow_the_three_allocators(trace_of, looping):
    trace = trace_of(looping)
    for allocator in ALLOCATORS:
        figures = looping.report["allocators"][allocator]
        values = levels(trace, allocator)
        assert (values[0], values[-1]) == (0, figures["live_bytes"])
        assert max(values) == figures["peak_bytes"]
    assert trace.query("select name from slice where category = 'caveat'") == []


def test_by_default_small_blocks_are_left_out_and_that_is_said(trace_of, dynamic):
    trace = trace_of(dynamic)
    for allocator in ALLOCATORS:
        peak = dynamic.report["allocators"][allocator]["peak_bytes"]
        assert 0.95 * peak <= max(levels(trace, allocator)) <= peak
    [(caveat,)] = trace.query("select name from slice where category = 'caveat'")
    assert "blocks under 8192 bytes" in caveat


def test_every_call_of_an_op_is_a_slice_nested_in_its_subgraph(trace_of, looping):
    trace = trace_of(looping)
    slices = trace.query(
        "select name, count(*) calls from slice "
        "where category in ('init', 'prepare', 'invoke', 'free') group by name"
    )
    ops = {label_of(op): op["calls"] for op in looping.report["ops"] if op["calls"]}
    assert len(ops) > 10
    assert ops.items() <= dict(slices).items()
    assert trace.query(
        "select parent.name, op.depth, count(*) calls from slice op "
        "join slice parent on parent.id = op.parent_id "
        "where op.category = 'invoke' and op.name like 'TANH%' group by 1, 2"
    ) == [("Subgraph2", 3, INVOKES * 20)]


def test_a_tensors_blocks_are_marks_inside_their_op(trace_of, dynamic):
    where = next(op for op in dynamic.report["ops"] if label_of(op) == "WHERE_1")
    assert trace_of(dynamic).query(
        "select count(*) blocks, sum(extract_arg(mark.arg_set_id, 'args.bytes')) bytes "
        "from slice mark join slice op on op.id = mark.parent_id "
        "where mark.name = 'allocate' and mark.category = 'dynamic' and op.name = 'WHERE_1'"
    ) == [(where["tensor_allocations"], where["tensor_bytes"])]


def test_a_wrapped_buffer_starts_from_the_live_total_and_says_so(trace_of, wrapped):
    trace = trace_of(wrapped)
    assert levels(trace, "arena")[0] == wrapped.report["arenas"][0]["total_bytes"]
    # The input never changes, so each tensor keeps the block of the first invoke.
    tensors = sum(tensor["largest_bytes"] for tensor in wrapped.report["tensors"])
    assert levels(trace, "dynamic")[0] == tensors > 0
    caveats = trace.query("select name from slice where category = 'caveat'")
    assert any(re.search(r"oldest \d+ of \d+ events are missing", text) for (text,) in caveats)


def test_a_killed_scope_did_not_end(trace_of, known_blocks):
    trace = trace_of(known_blocks("opening", "kill", status=-signal.SIGKILL))
    assert trace.query("select dur from slice where name = 'opening'") == [(-1,)]


def test_the_op_that_did_not_end_is_the_reports(trace_of, build, run, tmp_path):
    model = MODELS / "while_growing.tflite"
    live = start_script(run, INVOKE_FOR_EVER, model, TFMON_BUFFER_EVENTS=256)
    # Most calls of these ops are too brief to get a span. A copy is what a kill would leave.
    kills_in_the_loop = 0
    while kills_in_the_loop < 12:
        with stopped(live):
            killed = SimpleNamespace(capture=shutil.copy(live.live_file, tmp_path / "killed.tfmon"))
        unfinished = trace_of(killed).query("select name from slice where dur = -1 order by depth")
        if threads := build.report(killed.capture)["in_flight"]:
            (thread,) = threads
            place = f"Subgraph{thread['subgraph']}" if thread["node"] is None else label_of(thread)
            assert unfinished[-1] == (place,)
            kills_in_the_loop += thread["subgraph"] > 0
        else:
            assert unfinished in ([], [("Subgraph0",)])


def test_the_process_has_its_label(trace_of, labelled):
    query = f"select name from process where pid = {labelled.pid}"
    assert trace_of(labelled).query(query) == [(f"{labelled.report['program']} (../shop)",)]


def test_threads_have_their_own_tracks(trace_of, build, run):
    churn = run(build.file("tests/bench/churn"), 2, 256, 4, 100_000)
    assert trace_of(churn).query(
        "select count(*) calls from slice where category = 'invoke' group by track_id"
    ) == [(50,), (50,)]


def test_hostile_names_stay_text(trace_of, hostile, hostile_scope):
    tensors = trace_of(hostile).query("select string_value from args where key = 'args.tensor'")
    assert any(name.startswith(MODEL_HOSTILE_AS_TEXT) for (name,) in tensors)
    assert trace_of(hostile_scope).query(
        "select scope.name, sum(extract_arg(mark.arg_set_id, 'args.bytes')) bytes from slice mark "
        "join slice scope on scope.id = mark.parent_id where mark.name = 'allocate' group by 1"
    ) == [(HOSTILE_AS_TEXT, KEPT_BYTES + PASSING_BYTES)]
