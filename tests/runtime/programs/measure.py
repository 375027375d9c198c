"""What glibc and the kernel say of this process's memory, in bytes."""

import collections
import ctypes
import gc
from pathlib import Path


class Mallinfo2(ctypes.Structure):
    _fields_ = tuple(
        (name, ctypes.c_size_t)
        for name in ("arena", "ordblks", "smblks", "hblks", "hblkhd", "usmblks", "fsmblks", "used")
        + ("fordblks", "keepcost")
    )


libc = ctypes.CDLL(None)
libc.mallinfo2.restype = Mallinfo2


def heap():
    info = libc.mallinfo2()
    return info.used + info.hblkhd


def anonymous():
    fields = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return int(fields["RssAnon"].split()[0]) * 1024


def settle():
    gc.collect()
    libc.malloc_trim(0)


def smaps():
    """Resident bytes by the mapping's name, which is empty for anonymous memory."""
    resident = collections.Counter()
    with open("/proc/self/smaps") as lines:
        for line in lines:
            fields = line.split(maxsplit=5)
            if not fields[0].endswith(":"):
                name = "".join(fields[5:]).strip()
            elif fields[0] == "Rss:":
                resident[name] += int(fields[1]) * 1024
    return resident


def pass_time(seconds):
    """Advances tfmon's clock, which stands still otherwise. A bare run has none."""
    if hasattr(libc, "advance_test_clock"):
        libc.advance_test_clock(ctypes.c_uint64(round(seconds * 1e9)))
