import json
import re
import shutil
import signal
import sys
from collections import Counter

import pytest
from xprof.convert.raw_to_tool_data import xspace_to_tool_data

from tests.export.samples import (
    HOSTILE_AS_TEXT,
    INVOKES,
    KEPT_BYTES,
    MODEL_HOSTILE_AS_TEXT,
    PASSING_BYTES,
)
from tests.support import ROOT

NAMES = {"heap": "heap", "arena": "_tflite_arena", "dynamic": "_tflite_native_dynamic"}
WITHOUT_EVENTS = "(blocks without events)"


def tool(logdir, name):
    (path,) = logdir.glob("plugins/profile/*/*.xplane.pb")
    data, _ = xspace_to_tool_data([str(path)], name, {"use_saved_result": False})
    return json.loads(data)


def memory_profiles(logdir):
    profiles = tool(logdir, "memory_profile")["memoryProfilePerAllocator"]
    assert set(profiles) <= set(NAMES.values())
    return {ours: profiles[theirs] for ours, theirs in NAMES.items() if theirs in profiles}


def levels(profile):
    snapshots = profile["sampledTimelineSnapshots"]
    return [int(snapshot["aggregationStats"]["heapAllocatedBytes"]) for snapshot in snapshots]


def peak_of(profile):
    return int(profile["profileSummary"]["peakStats"]["peakBytesInUse"])


def table_at_peak(profile):
    """The rows of the Memory Breakdown Table, a row for each block."""
    rows = []
    for row in profile["activeAllocations"]:
        assert int(row["specialIndex"]) < 0, "XProf made up a row for bytes it could not explain"
        snapshot = profile["memoryProfileSnapshots"][int(row["snapshotIndex"])]
        rows += [snapshot["activityMetadata"]] * int(row["numOccurrences"])
    return rows


def holders_at_peak(profile):
    holders = Counter()
    for row in table_at_peak(profile):
        holders[row["tfOpName"]] += int(row["allocationBytes"])
    return holders


def spans(logdir):
    return [
        event for event in tool(logdir, "trace_viewer")["traceEvents"] if event.get("ph") == "X"
    ]


@pytest.mark.parametrize("capture", ["dynamic", "looping", "wrapped"])
def test_each_allocator_has_the_reports_peak_and_a_table_that_adds_up(export, request, capture):
    run = request.getfixturevalue(capture)
    profiles = memory_profiles(export(run, "xprof").path)
    assert set(profiles) == set(NAMES)
    for allocator, profile in profiles.items():
        peak = run.report["allocators"][allocator]["peak_bytes"]
        assert int(profile["profileSummary"]["peakBytesUsageLifetime"]) == peak
        assert holders_at_peak(profile).total() == peak_of(profile) <= peak
        if capture == "looping":
            assert peak_of(profile) == peak
            # The table adds up in any case, since this row takes what no event explains.
            assert holders_at_peak(profile)[WITHOUT_EVENTS] == 0


def test_with_an_event_for_every_block_the_heaps_peak_is_exact(export, known_blocks):
    run = known_blocks("opening", TFMON_EVENT_MIN_BYTES=0)
    heap = memory_profiles(export(run, "xprof").path)["heap"]
    assert peak_of(heap) == run.report["total"]["peak_bytes"]
    assert holders_at_peak(heap)["opening"] == KEPT_BYTES + PASSING_BYTES
    assert levels(heap)[-1] == run.report["total"]["live_bytes"]


def test_a_tensors_event_has_its_op_name_shape_and_address(export, dynamic):
    rows = table_at_peak(memory_profiles(export(dynamic, "xprof").path)["dynamic"])
    (where,) = (row for row in rows if row["tfOpName"].startswith("WHERE_1:"))
    count, rank = json.loads(where["tensorShape"])
    assert rank == 2
    assert count == pytest.approx(256 * 256 / 2, rel=0.02)
    assert where["requestedBytes"] == where["allocationBytes"]
    # The runtime pads a tensor's block.
    assert 0 <= int(where["allocationBytes"]) - count * rank * 8 <= 64
    assert int(where["address"]) > 0


def test_a_wrapped_buffer_starts_from_the_live_total_and_says_so(export, wrapped):
    result = export(wrapped, "xprof")
    profiles = memory_profiles(result.path)
    arena = wrapped.report["arenas"][0]["total_bytes"]
    assert levels(profiles["arena"])[0] == arena
    assert holders_at_peak(profiles["arena"]) == {WITHOUT_EVENTS: arena}
    (caveat,) = re.findall(r"oldest \d+ of \d+ events are missing", result.messages)
    assert caveat.encode() in next(result.path.rglob("*.xplane.pb")).read_bytes()


SERVICE = """
import ctypes, tfmon
from tests.models import infer
interpreter = infer.load("tests/models/dynamic_where.tflite")
with tfmon.scope("early"):
    early = bytearray(5_000_000)
ctypes.CDLL(None).advance_test_clock(ctypes.c_uint64(30 * 10**9))
infer.run(interpreter, 1000)
del early
with tfmon.scope("late"):
    interpreter.invoke()
    late = bytearray(50_000_000)
"""


def test_a_steady_service_has_every_invoke_and_its_late_peak(export, run):
    paths = f"{ROOT}:{ROOT}/report/python"
    service = run(
        sys.executable, "-c", f"import os; os.chdir('{ROOT}')" + SERVICE, env={"PYTHONPATH": paths}
    )
    events = service.report["events"]
    # Each invoke has one at least.
    assert not events["has_gaps"] and events["kept"] > 1000 and events["lost"] == 0
    assert service.report["invokes"] == 1001
    result = export(service, "xprof")
    assert "The timeline has gaps" not in result.messages
    holders = holders_at_peak(memory_profiles(result.path)["heap"])
    assert holders["late"] == 50_000_001 and "early" not in holders


def test_an_arena_that_grows_under_one_id_shows_both_buffers(export, known_blocks):
    run = known_blocks("opening", "arena", TFMON_EVENT_MIN_BYTES=0)
    arena = memory_profiles(export(run, "xprof").path)["arena"]
    rows = [(row["tfOpName"], int(row["allocationBytes"])) for row in table_at_peak(arena)]
    assert rows == [("Subgraph0", 9000), ("Subgraph0", 3000)]


def test_op_and_subgraph_spans(export, looping):
    events = spans(export(looping, "xprof").path)
    subgraphs = Counter(event.get("args", {}).get("subgraph_name") for event in events)
    assert (subgraphs["main"], subgraphs["while_body"]) == (INVOKES, INVOKES * 20)
    tanh = [event for event in events if event["name"] == "TANH"]
    assert len(tanh) == INVOKES * 20
    assert {(each["args"]["subgraph_index"], each["args"]["node_index"]) for each in tanh} == {
        ("2", "2")
    }


def test_a_file_written_in_several_pieces_from_two_threads(export, build, run):
    settings = {"TFMON_BUFFER_FULL": "grow", "TFMON_EVENT_MIN_BYTES": 0}
    churn = run(build.file("tests/bench/churn"), 2, 256, 4, 100_000, env=settings)
    logdir = export(churn, "xprof").path
    assert next(logdir.rglob("*.xplane.pb")).stat().st_size > 10_000_000
    heap = memory_profiles(logdir)["heap"]
    assert holders_at_peak(heap).total() == peak_of(heap)
    assert peak_of(heap) == pytest.approx(churn.report["total"]["peak_bytes"], rel=0.3)
    ops = Counter(event["tid"] for event in spans(logdir) if event["name"] == "CHURN")
    assert list(ops.values()) == [50, 50]


def test_a_killed_scope_is_marked_unfinished(export, known_blocks):
    run = known_blocks("opening", "kill", status=-signal.SIGKILL)
    (scope,) = (each for each in spans(export(run, "xprof").path) if each["name"] == "opening")
    assert scope["args"]["unfinished"] == "1"


def test_the_host_is_named_after_the_label(export, labelled):
    (path,) = export(labelled, "xprof").path.glob("plugins/profile/*/*")
    assert path.name.endswith("____shop.xplane.pb")


def test_hostile_names_stay_text(export, hostile, hostile_scope, known_blocks):
    tensors = holders_at_peak(memory_profiles(export(hostile, "xprof").path)["dynamic"])
    assert any(name.startswith(f"WHERE_1:{MODEL_HOSTILE_AS_TEXT}") for name in tensors)
    for run, name in [
        (hostile_scope, HOSTILE_AS_TEXT),
        *((known_blocks(word), word) for word in ("addr", "MemoryAllocation")),
    ]:
        heap = memory_profiles(export(run, "xprof").path)["heap"]
        assert holders_at_peak(heap)[name] == KEPT_BYTES + PASSING_BYTES


def test_a_programs_name_cannot_steer_the_path(export, build, run, tmp_path):
    program = shutil.copy(build.file("tests/export/known_blocks"), tmp_path / ".. a\nb.c")
    logdir = export(run(program, "opening"), "xprof").path
    (path,) = logdir.rglob("*.pb")
    assert re.fullmatch(r"plugins/profile/\w+/\w+\.xplane\.pb", str(path.relative_to(logdir)))
