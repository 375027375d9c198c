"""The command distrusts its file: status 2 with a clear line, or a report marked partial."""

import gzip
import json
import os
import random
import resource
import struct

import pytest

from tests.fuzz import directory
from tests.fuzz.make_sample import SAMPLE, VERSION

VERSION_OFFSET = 8
HEADER_BYTES_OFFSET = 12
# Before format 3, the header ends with nine tables: the first chunk's items, the count, and 24
# chunk offsets.
TABLES, TABLE_BYTES = 9, 26 * 8


@pytest.fixture(
    scope="module", params=[*range(1, VERSION + 1), "3_killed", "4_killed"], ids="v{}".format
)
def sample(request):
    return gzip.decompress(SAMPLE.with_name(f"sample_v{request.param}.tfmon.gz").read_bytes())


@pytest.fixture
def read(tfmon, tmp_path):
    """Gives the report, or the line that refuses the file."""

    def limit_memory():
        resource.setrlimit(resource.RLIMIT_AS, (1 << 30, 1 << 30))

    def read_bytes(content):
        path = tmp_path / "damaged.tfmon"
        path.write_bytes(content)
        result = tfmon("report", "--json", path, preexec_fn=limit_memory, errors="replace")
        if result.returncode == 0:
            return json.loads(result.stdout)
        [line] = result.stderr.splitlines()
        assert (result.returncode, result.stdout) == (2, "") and path.name in line
        assert "bad_alloc" not in line
        return line

    return read_bytes


def patched(content, offset, layout, value):
    copy = bytearray(content)
    struct.pack_into(layout, copy, offset, value)
    return copy


def header_bytes(sample):
    return struct.unpack_from("<I", sample, HEADER_BYTES_OFFSET)[0]


def tables_of(sample):
    """Where each table's first_chunk_items is."""
    if sample[VERSION_OFFSET] >= 3:
        return {table.name: table.entry_offset + 32 for table in directory.read(sample)}
    first = header_bytes(sample) - TABLES * TABLE_BYTES
    names = [*range(TABLES - 2), "usage", "events"]
    return {name: first + index * TABLE_BYTES for index, name in enumerate(names)}


@pytest.mark.parametrize(
    "content", [b"", b"TFMON", b"\x7fELF" + bytes(9000), b"a log\n" * 9000], ids=len
)
def test_a_foreign_file(read, content):
    assert "capture" in read(content)


def test_a_newer_format(read, sample):
    line = read(patched(sample, VERSION_OFFSET, "<I", VERSION + 1))
    assert "newer" in line and str(VERSION + 1) in line


def test_what_is_not_a_file(tfmon, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for path in (tmp_path / "pipe", tmp_path / "missing", "/dev/zero"):
        result = tfmon("report", path, timeout=20)
        assert result.returncode == 2 and str(path) in result.stderr


def test_truncation_anywhere(read, sample):
    used = len(sample.rstrip(b"\0"))
    for size in [20, header_bytes(sample) - 1, used - 1, *range(8192, used, used // 20)]:
        result = read(sample[:size])
        assert isinstance(result, str) or result["partial"], size


@pytest.mark.parametrize("field", ["first_chunk_items", "count", "chunk_offset"])
@pytest.mark.parametrize("value", [1 << 40, (1 << 64) - 64])
def test_a_table_that_claims_to_be_huge(read, sample, field, value):
    column = ["first_chunk_items", "count", "chunk_offset"].index(field)
    for name, offset in tables_of(sample).items():
        if field == "count" and name in ("usage", "events"):
            continue  # The rings count all that they ever held.
        result = read(patched(sample, offset + 8 * column, "<Q", value))
        assert isinstance(result, str) or result["partial"], name


@pytest.mark.parametrize("seed", range(10))
def test_a_sector_of_noise(read, sample, seed):
    """Noise in a name or a figure cannot be told from data, but it must harm nothing."""
    noise = random.Random(seed)
    sectors = [start for start in range(0, len(sample), 512) if any(sample[start : start + 512])]
    damaged = bytearray(sample)
    for start in noise.sample(sectors, 1 + 3 * seed):
        damaged[start : start + 512] = noise.randbytes(512)
    result = read(damaged)
    assert isinstance(result, str) or result["format_version"] == sample[VERSION_OFFSET]
