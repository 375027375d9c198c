"""The two tables of functions that libtfmon.so exports. See tfmon.h."""

import ctypes
from ctypes import PYFUNCTYPE, c_char_p, c_int, c_int64, c_size_t, c_void_p
from typing import TypeVar


class Api(ctypes.Structure):
    """tfmon_api. Only `dump` takes long enough to release the GIL."""

    _fields_ = (
        ("set_paused", PYFUNCTYPE(c_int, c_int)),
        ("scope_begin", PYFUNCTYPE(None, c_char_p)),
        ("scope_end", PYFUNCTYPE(None)),
        ("dump", ctypes.CFUNCTYPE(c_int)),
        ("read_figures", PYFUNCTYPE(None, c_void_p, c_size_t)),
    )


class RawMeasure(ctypes.Structure):
    """tfmon_measure."""

    _fields_ = (
        ("handle", c_void_p),
        ("error", c_char_p),
        ("peak_bytes", c_int64),
        ("live_bytes", c_int64),
        ("leaks", c_int64),
    )


class MeasureApi(ctypes.Structure):
    """tfmon_measure_api. The GIL keeps a measure to one thread at a time."""

    _fields_ = (
        ("begin", PYFUNCTYPE(None, c_void_p, c_size_t)),
        ("read", PYFUNCTYPE(None, c_void_p, c_size_t, c_int)),
        ("report", PYFUNCTYPE(c_char_p, c_void_p, c_int)),
        ("release", PYFUNCTYPE(None, c_void_p)),
        ("parse_size", PYFUNCTYPE(c_int64, c_char_p)),
    )


_Table = TypeVar("_Table", bound=ctypes.Structure)


def _find(table: type[_Table], symbol: str) -> _Table | None:
    try:
        return table.in_dll(ctypes.CDLL(None), symbol)
    except ValueError:
        return None


api = _find(Api, "tfmon_api_v1")
measure_api = _find(MeasureApi, "tfmon_measure_api_v1")
