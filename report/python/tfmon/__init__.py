"""tfmon's API for Python programs. Without the preload, only `measure` raises an error."""

import ctypes
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from tfmon._library import api as _api
from tfmon._measure import Holder, Measure, NotMeasuredError, measure

__all__ = [
    "Figures",
    "Holder",
    "Measure",
    "NotMeasuredError",
    "dump",
    "figures",
    "is_loaded",
    "measure",
    "pause",
    "paused",
    "resume",
    "scope",
]


class Figures(NamedTuple):
    """The first five cover the heap, arenas and dynamic tensors together."""

    # In the order of tfmon_figures in tfmon.h.
    allocations: int
    frees: int
    allocated_bytes: int
    live_bytes: int
    peak_bytes: int
    heap_live_bytes: int
    arena_live_bytes: int
    dynamic_live_bytes: int


_RawFigures = ctypes.c_int64 * len(Figures._fields)

# Blocks of paused() overlap between threads: the first saves the switch, the last restores it.
_pause_lock = threading.Lock()
_pausing_threads: list[int] = []
_was_paused = False


def _end_other_threads_pauses() -> None:
    """They did not come along into the forked child."""
    own = [thread for thread in _pausing_threads if thread == threading.get_ident()]
    if _pausing_threads and not own:
        _set_paused(_was_paused)
    _pausing_threads[:] = own
    _pause_lock.release()


if _api is not None:
    os.register_at_fork(
        before=_pause_lock.acquire,
        after_in_parent=_pause_lock.release,
        after_in_child=_end_other_threads_pauses,
    )


def _set_paused(value: bool) -> bool:
    return _api is not None and bool(_api.set_paused(value))


def is_loaded() -> bool:
    """Whether this process runs under the preload."""
    return _api is not None


@contextmanager
def scope(name: str) -> Iterator[None]:
    """Charges the calling thread's allocations to `name`. Also a decorator.

    Scopes nest, and the innermost scope or op is charged.
    """
    # Before the test, so that a name of the wrong type fails without the preload too.
    encoded = name.encode(errors="backslashreplace").replace(b"\0", b"\\x00")
    if _api is None:
        yield
        return
    _api.scope_begin(encoded)
    try:
        yield
    finally:
        _api.scope_end()


def pause() -> None:
    """Stops the counting of new blocks, in all threads."""
    _set_paused(True)


def resume() -> None:
    """Restarts the counting of new blocks, in all threads."""
    _set_paused(False)


@contextmanager
def paused() -> Iterator[None]:
    """Pauses all threads, then puts the switch back as it was. Also a decorator."""
    global _was_paused
    thread = threading.get_ident()
    with _pause_lock:
        if not _pausing_threads:
            _was_paused = _set_paused(True)
        _pausing_threads.append(thread)
    try:
        yield
    finally:
        with _pause_lock:
            if thread in _pausing_threads:
                _pausing_threads.remove(thread)
                if not _pausing_threads:
                    _set_paused(_was_paused)


def figures() -> Figures:
    """The current figures; all zero without the preload."""
    raw = _RawFigures()
    if _api is not None:
        _api.read_figures(raw, ctypes.sizeof(raw))
    return Figures(*raw)


def dump() -> bool:
    """Writes the log now, and tells whether it was written."""
    return _api is not None and bool(_api.dump())
