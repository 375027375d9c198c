"""Reads and writes format 3 as docs/capture-format.md gives it, with none of tfmon's code."""

import struct
import zlib
from dataclasses import dataclass

MAGIC = b"TFMON\r\n\x1a"
VERSION = 4
PREAMBLE = struct.Struct("<8sIIQIIII24x")
ENTRY = struct.Struct("<16sIII4xQQ24Q")
CHECKSUM_OFFSET = 36


@dataclass
class Table:
    name: str
    item_bytes: int
    stride: int
    capacity: int
    count: int
    data: bytes  # The items in use, with their marks.
    entry_offset: int = 0

    def items(self):
        return [
            self.data[at : at + self.item_bytes] for at in range(0, len(self.data), self.stride)
        ]


def marked(name, item_bytes, items):
    """A table of records."""
    data = b"".join(item + struct.pack("<I4s", index, b"KRAM") for index, item in enumerate(items))
    return Table(name, item_bytes, item_bytes + 8, len(items), len(items), data)


def read(capture):
    magic, version, _, start, table_count, entry_bytes, _, _ = PREAMBLE.unpack_from(capture)
    assert magic == MAGIC and 3 <= version <= VERSION
    tables = []
    for place in range(start, start + table_count * entry_bytes, entry_bytes):
        name, item_bytes, stride, _, first, count, *offsets = ENTRY.unpack_from(capture, place)
        capacity, data = 0, b""
        for offset in filter(None, offsets):
            items = capacity or first
            data += capture[offset : offset + min(items, max(0, count - capacity)) * stride]
            capacity += items
        name = name.rstrip(b"\0").decode()
        tables.append(Table(name, item_bytes, stride, capacity or first, count, data, place))
    return tables


def seal(tables, new_field=b""):
    """`new_field` is appended to the preamble and to each entry of the directory."""
    preamble_bytes, entry_bytes = PREAMBLE.size + len(new_field), ENTRY.size + len(new_field)
    content = bytearray(preamble_bytes + len(tables) * entry_bytes)
    entries = b""
    for table in tables:
        if table.data:
            content += bytes(-len(content) % 64)
        offsets = [len(content) if table.data else 0] + [0] * 23
        sizes = (table.item_bytes, table.stride, zlib.crc32(table.data), table.capacity)
        entries += ENTRY.pack(table.name.encode(), *sizes, table.count, *offsets) + new_field
        content += table.data
    fields = (MAGIC, VERSION, preamble_bytes, preamble_bytes, len(tables), entry_bytes, 1, 0)
    front = PREAMBLE.pack(*fields) + new_field + entries
    content[: len(front)] = front
    struct.pack_into("<I", content, CHECKSUM_OFFSET, zlib.crc32(front))
    return bytes(content)


def unpacked(data):
    """The capture that the data of a `packed` table stands for."""
    stream, words = iter(data), []

    def number():
        value = 0
        for place, byte in enumerate(stream):
            value |= (byte & 127) << 7 * place
            if byte < 128:
                return value
        return None

    while (count := number()) is not None:
        stride, section = number(), []
        while len(section) < count:
            if stride == 0:
                section.append(int.from_bytes(bytes(next(stream) for _ in range(8)), "little"))
                continue
            folded = number()
            for _ in range(1 if folded else 1 + number()):
                before = section[-stride] if len(section) >= stride else 0
                section.append((before + (folded >> 1 ^ -(folded & 1))) % 2**64)
        words += section
    return b"".join(word.to_bytes(8, "little") for word in words)


def plain(capture):
    """A capture is packed if it is large, which can depend on how long its run took."""
    last = read(capture)[-1]
    return unpacked(last.data) if last.name == "packed" else capture
