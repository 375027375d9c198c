"""`pytest --tfmon` holds each test to its `tfmon_limit`."""

from __future__ import annotations

import contextlib
import functools
import gc
import os
import sys
import unittest
from collections.abc import Iterator
from typing import Any, NamedTuple

import pytest

import tfmon
from tfmon._library import measure_api

RESTARTED = "PYTEST_TFMON_RESTARTED"
USAGE = 'tfmon_limit(peak="64M", no_leaks=True)'

_failures: dict[pytest.Item, str] = {}


class Limit(NamedTuple):
    peak: int | float | str | None = None
    no_leaks: bool = False


def _restart_if_needed() -> None:
    """Replaces this process by the same command under the preload."""
    # A program that calls pytest.main() must not be run twice.
    program = getattr(sys.modules["__main__"], "__file__", "")
    is_pytest = os.path.basename(program.removesuffix("/__main__.py")) in (
        "pytest",
        "py.test",
        "pytest-3",
    )
    is_ready = tfmon.is_loaded() and os.environ.get("PYTHONMALLOC")
    if is_pytest and not (is_ready or RESTARTED in os.environ):
        from tfmon._launch import preload_variables

        variables = (
            {"PYTHONMALLOC": "malloc"}
            if tfmon.is_loaded()
            else preload_variables("pytest", os.environ)
        )
        sys.stdout.flush()
        arguments = [sys.executable, *sys.orig_argv[1:]]
        os.execve(sys.executable, arguments, os.environ | variables | {RESTARTED: "1"})


def pytest_addoption(parser: pytest.Parser) -> None:
    # This is the earliest hook. What is imported before a restart is imported twice.
    if "--tfmon" in sys.argv[1:]:
        _restart_if_needed()
    parser.getgroup("tfmon").addoption(
        "--tfmon", action="store_true", help="run under tfmon, and check each tfmon_limit"
    )


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", f"{USAGE}: with --tfmon, limit what the test allocates")
    if config.getoption("tfmon") and measure_api is None:
        raise pytest.UsageError(
            "--tfmon: pytest could not restart itself under libtfmon.so. Start it with "
            "'python -m tfmon run -- COMMAND'."
        )


# For a flag that comes from addopts. This is outside the wrapper that redirects stdout, and before
# any of the project's code is imported.
@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> Iterator[None]:
    if early_config.known_args_namespace.tfmon:
        _restart_if_needed()
    os.environ.pop(RESTARTED, None)
    yield


def pytest_collection_finish(session: pytest.Session) -> None:
    # Each measured test starts with a full collection. Nearly all that it would visit is what the
    # imports made, which stays to the end, so that is set aside once.
    is_measured = any(item.get_closest_marker("tfmon_limit") for item in session.items)
    if is_measured and session.config.getoption("tfmon"):
        gc.freeze()
        session.config.add_cleanup(gc.unfreeze)


def _limit_of(item: pytest.Item) -> Limit | None:
    """A test's own marker overrides its class's and its module's, argument by argument."""
    given: dict[str, Any] = {}
    markers = list(item.iter_markers("tfmon_limit"))
    for marker in reversed(markers):
        if len(marker.args) > 1 or not marker.kwargs.keys() <= set(Limit._fields):
            pytest.fail(f"tfmon_limit takes only peak and no_leaks, as in {USAGE}", pytrace=False)
        if not (marker.args or marker.kwargs):
            pytest.fail(f"tfmon_limit needs a limit, as in {USAGE}", pytrace=False)
        given |= dict(zip(["peak"], marker.args, strict=False)) | dict(marker.kwargs)
    return Limit(**given) if markers else None


def _bytes_of(size: object) -> int:
    assert measure_api is not None
    text = f"{size:f}" if isinstance(size, float) else str(size)
    count: int = measure_api.parse_size(text.encode(errors="replace"))
    if count < 0:
        pytest.fail(f"tfmon_limit: peak={size!r} is not a size, such as '64M'", pytrace=False)
    return count


def pytest_runtest_setup(item: pytest.Item) -> None:
    limit = _limit_of(item)
    if limit and not item.config.getoption("tfmon"):
        item.warn(pytest.PytestWarning("tfmon_limit was not checked: run pytest with --tfmon"))
    elif limit and limit.peak is not None:
        _bytes_of(limit.peak)


def _failure_of(limit: Limit, measure: tfmon.Measure) -> str | None:
    broken = []
    if limit.peak is not None and measure.peak_bytes > (most := _bytes_of(limit.peak)):
        broken.append(f"the peak of {measure.peak_bytes:,} bytes is over the limit of {most:,}")
    if limit.no_leaks and measure.leaks != "none":
        broken.append(
            "the test leaks" if measure.leaks == "found" else "a leak cannot be ruled out"
        )
    return f"tfmon_limit: {', and '.join(broken)}\n\n{measure.report()}" if broken else None


@contextlib.contextmanager
def _held_to(limit: Limit, item: pytest.Item) -> Iterator[None]:
    """Measures its block, which runs even if nothing can be measured."""
    # So that the collector's timing within the test does not depend on the tests before.
    gc.collect()
    has_run = False
    try:
        with tfmon.measure() as measure:
            has_run = True
            yield
            if limit.no_leaks:
                gc.collect()
        failure = _failure_of(limit, measure)
    except tfmon.NotMeasuredError as error:
        failure = f"tfmon_limit cannot be judged: {error}"
    if not has_run:
        yield
    if failure:
        _failures[item] = failure


@pytest.hookimpl(hookwrapper=True, trylast=True)
def pytest_runtest_call(item: pytest.Item) -> Iterator[None]:
    limit = _limit_of(item) if item.config.getoption("tfmon") else None
    case = getattr(item, "instance", None)
    if limit is None:
        yield
    elif not isinstance(case, unittest.TestCase):
        with _held_to(limit, item):
            yield
    else:
        # A TestCase runs setUp, tearDown and its cleanups inside this call, so only its method is
        # measured. A coroutine runs later than it is called, inside the case's _callTestMethod.
        is_async = isinstance(case, unittest.IsolatedAsyncioTestCase)
        holder, name = (case, "_callTestMethod") if is_async else (item, "obj")
        method = getattr(holder, name)

        @functools.wraps(method)
        def measured(*arguments: object, **keywords: object) -> object:
            with _held_to(limit, item):
                return method(*arguments, **keywords)

        setattr(holder, name, measured)
        try:
            yield
        finally:
            setattr(holder, name, method)


# As the call's own exception, so that xfail and other plugins treat it like any failure.
@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_runtest_makereport(item: pytest.Item, call: pytest.CallInfo[None]) -> Iterator[None]:
    failure = _failures.pop(item, None)
    if failure and call.excinfo is None:
        try:
            pytest.fail(failure, pytrace=False)
        except pytest.fail.Exception:
            call.excinfo = pytest.ExceptionInfo.from_current()
    yield
