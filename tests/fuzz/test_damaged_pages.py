"""Whichever page of a capture is damaged, check gives the right verdict or none."""

import gzip
import random
import re

import pytest

from tests.fuzz import directory
from tests.fuzz.make_sample import SAMPLE

PAGE = 4096
OPS, INVOKES, LEAKED, PENDING = 120, 20, 1000, 900


def invoke(number):
    """The last op leaks, and no other keeps anything."""
    script = "subgraph_begin 0 main;"
    script += "".join(f"op_begin ADD 0 {n}; malloc 1 8; free 1; op_end;" for n in range(OPS))
    return script + f"op_begin MUL 0 {OPS}; malloc {10 + number} {LEAKED}; op_end; subgraph_end;"


# Each limit is only just broken. In a killed run, the last block is in its thread's slot alone.
SCRIPT = "".join(map(invoke, range(INVOKES))) + f"op_begin MUL 0 {OPS}; malloc 2 {PENDING};"
LIMITS = (
    "--no-leaks",
    "--max-invoke-allocations",
    OPS,
    "--max-peak",
    INVOKES * LEAKED + PENDING - 1,
)

DAMAGES = {
    "zeros": lambda page: bytes(len(page)),
    "inverse": lambda page: bytes(byte ^ 0xFF for byte in page),
    "noise": lambda page: random.Random(page).randbytes(len(page)),
}


def damaged_copies(content, damage):
    for start in range(0, len(content), PAGE):
        copy = content[:start] + damage(content[start : start + PAGE]) + content[start + PAGE :]
        if copy != content:
            yield start // PAGE, copy


@pytest.fixture
def verdicts(tfmon, tmp_path):
    def check(content, *limits):
        (tmp_path / "damaged.tfmon").write_bytes(content)
        result = tfmon("check", tmp_path / "damaged.tfmon", "--allow-unfinished", *limits)
        assert result.returncode in (0, 1, 2), result.stderr
        return re.findall("^(PASS|FAIL|CANNOT JUDGE)", result.stdout, re.MULTILINE)

    return check


def record(play, ending):
    env = {"TFMON_BUFFER_EVENTS": 256}
    if ending == "finished":
        return play(SCRIPT, env=env).capture.read_bytes()
    result = play.start(f"{SCRIPT} wait", env=env)
    result.process.kill()
    result.process.wait()
    return result.live_file.read_bytes()


@pytest.mark.parametrize("damage", DAMAGES)
@pytest.mark.parametrize("ending", ["finished", "killed"])
def test_each_page(play, verdicts, ending, damage):
    content = record(play, ending)
    assert verdicts(content, *LIMITS) == ["FAIL"] * 3
    noticed = 0
    for page, copy in damaged_copies(content, DAMAGES[damage]):
        found = verdicts(copy, *LIMITS)
        assert found in ([], ["CANNOT JUDGE"] * 3, ["FAIL"] * 3), page
        assert ending == "killed" or "FAIL" not in found, page
        noticed += "FAIL" not in found
    assert noticed > 10


def test_one_bit_of_any_table_of_a_finished_run(play, verdicts):
    content = record(play, "finished")
    choice = random.Random(1)
    for table in directory.read(content):
        places = [table.entry_offset + choice.randrange(directory.ENTRY.size)]
        if table.data:
            places += [
                content.rindex(table.data) + choice.randrange(len(table.data)) for _ in "abc"
            ]
        for place in places:
            copy = bytearray(content)
            copy[place] ^= 1 << choice.randrange(8)
            assert verdicts(copy, *LIMITS) in ([], ["CANNOT JUDGE"] * 3), (table.name, place)


@pytest.mark.parametrize("name", ["v1", "v2", "v3_killed", "v4_killed"])
def test_each_zeroed_page_of_a_real_runtimes_capture(verdicts, name):
    """UNIQUE allocates over 400 blocks in each invoke, and the other ops few."""
    content = gzip.decompress(SAMPLE.with_name(f"sample_{name}.tfmon.gz").read_bytes())
    assert verdicts(content, "--max-invoke-allocations", 400) == ["FAIL"]
    for page, copy in damaged_copies(content, DAMAGES["zeros"]):
        assert verdicts(copy, "--max-invoke-allocations", 400) != ["PASS"], page
