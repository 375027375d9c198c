"""The memory that one block of code allocates."""

import ctypes
import sys
from typing import Any, Literal, NamedTuple

from tfmon._library import MeasureApi, RawMeasure, measure_api

_SIZE = ctypes.sizeof(RawMeasure)
_VERDICTS: tuple[Literal["unknown"], Literal["none"], Literal["found"]] = (
    "unknown",
    "none",
    "found",
)
_POOLS = (
    "Objects of up to 512 bytes are not counted. Start Python with PYTHONMALLOC=malloc for them."
)


class NotMeasuredError(RuntimeError):
    """There is no figure that could be trusted. The message says what to do."""


class Holder(NamedTuple):
    """A line of Python, or an owner such as an op, with its share of a measure."""

    name: str
    bytes_at_peak: int
    live_bytes: int
    allocations: int


class Measure:
    """What `measure()` gives. Inside the block its figures are those so far."""

    def __init__(self, api: MeasureApi) -> None:
        self._api = api
        self._raw = RawMeasure()
        self._address = ctypes.addressof(self._raw)

    def __enter__(self) -> "Measure":
        if self._raw.handle:
            raise RuntimeError("a measure is used once; call tfmon.measure() for each block")
        self._api.begin(self._address, _SIZE)
        if not self._raw.handle:
            raise NotMeasuredError(self._raw.error.decode())
        return self

    def __exit__(self, *exception: object) -> None:
        self._api.read(self._address, _SIZE, True)

    def __del__(self) -> None:
        if self._raw.handle:
            self._api.release(self._raw.handle)

    def __reduce__(self) -> str:
        raise TypeError("a measure cannot be copied or pickled; take its figures instead")

    @property
    def peak_bytes(self) -> int:
        """The most that the block's allocations held at one time."""
        return int(self._read().peak_bytes)

    @property
    def live_bytes(self) -> int:
        """What they held at its end."""
        return int(self._read().live_bytes)

    @property
    def leaks(self) -> Literal["found", "none", "unknown"]:
        """Whether they kept growing from invoke to invoke."""
        return _VERDICTS[int(self._read().leaks)]

    @property
    def lines(self) -> list[Holder]:
        """The lines of Python that allocated, largest first."""
        return [Holder(**holder) for holder in self._details()["lines"]]

    @property
    def owners(self) -> list[Holder]:
        """The ops, arenas and scopes that allocated, largest first."""
        return [Holder(**holder) for holder in self._details()["owners"]]

    def report(self) -> str:
        """The figures, the verdict on leaks, and the largest lines and ops, as text."""
        text: str = self._api.report(self._read().handle, False).decode()
        return text + "".join(f"\n{note}\n" for note in _notes())

    def __repr__(self) -> str:
        try:
            return self.report()
        except NotMeasuredError as error:
            return f"<tfmon.Measure: {error}>"

    def _repr_html_(self) -> str:
        from tfmon._display import as_html

        return as_html(self._details(), _notes())

    def _read(self) -> RawMeasure:
        if not self._raw.handle:
            raise NotMeasuredError("the measure has not begun: use 'with tfmon.measure() as m:'")
        self._api.read(self._address, _SIZE, False)
        if self._raw.error:
            raise NotMeasuredError(self._raw.error.decode())
        return self._raw

    def _details(self) -> Any:
        import json

        return json.loads(self._api.report(self._read().handle, True))


def _notes() -> list[str]:
    return [_POOLS] if sys.getallocatedblocks() != 0 else []


def measure() -> Measure:
    """For a `with` block. Counts what any thread allocates during it, and nothing older.

    Raises NotMeasuredError without the preload, so that no limit passes unmeasured.
    """
    if measure_api is None:
        raise NotMeasuredError(
            "nothing is measured without libtfmon.so 0.3 or later. Start the program with "
            "'python -m tfmon run -- python PROGRAM', or tests with 'pytest --tfmon'. For a "
            "notebook, run 'python -m tfmon kernel' and choose that kernel."
        )
    return Measure(measure_api)
