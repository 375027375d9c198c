"""Every released format opens whole. The samples were written by the releases themselves."""

import fcntl
import gzip
import json
import struct
from pathlib import Path

import pytest

from tests.fuzz.make_sample import INVOKES, MODELS, VERSION

# Places in a capture of format 1.
TOTALS, JOURNAL, FIRST_THREAD = 216, 304, 8192
TOTALS_BYTES, BATCH_BYTES = 88, 80


def sample(name):
    return bytearray(gzip.decompress(Path(__file__).with_name(f"{name}.tfmon.gz").read_bytes()))


@pytest.fixture
def read(tfmon, tmp_path):
    def read_bytes(content):
        (tmp_path / "old.tfmon").write_bytes(content)
        return json.loads(tfmon("report", "--json", tmp_path / "old.tfmon").stdout)

    return read_bytes


@pytest.mark.parametrize(
    ("version", "ended"),
    [*((version, "exit") for version in range(1, VERSION + 1)), (3, "killed"), (4, "killed")],
)
def test_a_real_run(read, version, ended):
    report = read(sample(f"sample_v{version}" + ("_killed" if ended == "killed" else "")))
    assert (report["format_version"], report["partial"]) == (version, False)
    assert (report["ended"], report["attached"]) == (ended, "kernels")
    assert [model["invokes"] for model in report["models"]] == [INVOKES] * len(MODELS)
    [unique] = [op for op in report["ops"] if (op["name"], op["phase"]) == ("UNIQUE", "invoke")]
    assert (unique["node"], unique["calls"]) == (6, INVOKES)
    assert 400 < unique["allocations"] / INVOKES < 600
    assert report["tensors"] and report["delegates"] and report["call_sites"]
    # For formats 1 and 2, what the command of tfmon 0.1.0 gives.
    released = {1: 47_714_304, 2: 47_722_496}.get(version, pytest.approx(47e6, rel=0.2))
    assert report["breakdown"]["rss_bytes"] == released
    assert report["events"]["kept"] == 512
    assert ("no history" in report["leak_verdict"]["reason"]) == (version < 3)
    assert version >= 3 or report["leaks"] == "unknown"


def while_publishing(capture):
    """As if the kill had come once the batch had been saved in the journal, and emptied."""
    batch = slice(FIRST_THREAD + 8, FIRST_THREAD + 8 + BATCH_BYTES)
    saved = struct.pack("<QII", 1, 0, 0) + capture[TOTALS : TOTALS + TOTALS_BYTES] + capture[batch]
    capture[JOURNAL : JOURNAL + len(saved)] = saved
    capture[batch] = bytes(BATCH_BYTES)
    return capture


@pytest.mark.parametrize("change", [bytes, while_publishing])
def test_format_1_killed_with_an_unpublished_batch(read, change):
    """Its program allocated 10 x 100 bytes in the scope "first". In "second" it allocated 3 x 200
    and freed one. Its batch then holds: three of the 100 freed, 50 allocated, and 200 freed."""
    report = read(change(sample("sample_v1_killed")))
    assert (report["ended"], report["partial"]) == ("killed", False)
    keys = ("allocations", "frees", "allocated_bytes", "live_bytes", "peak_bytes")
    figures = {owner["name"]: tuple(owner[key] for key in keys) for owner in report["owners"]}
    assert figures["first"] == (10, 3, 1000, 700, 1000)
    assert figures["second"] == (4, 2, 650, 250, 600)
    assert report["total"]["peak_bytes"] == 1600
    assert [thread["name"] for thread in report["in_flight"]] == ["second"]


def test_a_process_of_an_older_release_is_not_paused(tfmon, tmp_path):
    path = tmp_path / "running.tfmon"
    path.write_bytes(sample("sample_v1_killed"))
    with path.open("rb") as writer:
        fcntl.flock(writer, fcntl.LOCK_EX)
        result = tfmon("pause", path)
    assert (result.returncode, "older release" in result.stderr) == (2, True)
    assert path.read_bytes() == sample("sample_v1_killed")
