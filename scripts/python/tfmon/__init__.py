"""tfmon's API for Python programs. Without the preload, every call does nothing."""

import ctypes
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

__all__ = ["Figures", "dump", "figures", "is_loaded", "pause", "paused", "resume", "scope"]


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


class _Api(ctypes.Structure):
    """tfmon_api in tfmon.h. Only `dump` takes long enough to release the GIL."""

    _fields_ = (
        ("set_paused", ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_int)),
        ("scope_begin", ctypes.PYFUNCTYPE(None, ctypes.c_char_p)),
        ("scope_end", ctypes.PYFUNCTYPE(None)),
        ("dump", ctypes.CFUNCTYPE(ctypes.c_int)),
        ("read_figures", ctypes.PYFUNCTYPE(None, ctypes.c_void_p, ctypes.c_size_t)),
    )


def _find_api() -> _Api | None:
    try:
        return _Api.in_dll(ctypes.CDLL(None), "tfmon_api_v1")
    except ValueError:
        return None


_api = _find_api()

# Blocks of paused() overlap between threads: the first saves the switch, the last restores it.
_pause_lock = threading.Lock()
_pause_depth = 0
_was_paused = False

if _api is not None:
    os.register_at_fork(
        before=_pause_lock.acquire,
        after_in_parent=_pause_lock.release,
        after_in_child=_pause_lock.release,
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
    global _pause_depth, _was_paused
    with _pause_lock:
        if _pause_depth == 0:
            _was_paused = _set_paused(True)
        _pause_depth += 1
    try:
        yield
    finally:
        with _pause_lock:
            _pause_depth -= 1
            if _pause_depth == 0:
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
