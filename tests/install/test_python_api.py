"""The Python module. A bytes object of 1 MB is one malloc."""

import sys
import textwrap

import pytest

from tests.support import MODELS

PRELUDE = """
import os, threading, tfmon

def is_counting():
    before = tfmon.figures().allocated_bytes
    bytes(1_000_000)
    return tfmon.figures().allocated_bytes - before >= 1_000_000
"""


@pytest.fixture
def python(build, run):
    def run_script(script, env=None, **options):
        env = {"PYTHONPATH": build.file("report/python")} | (env or {})
        return run(sys.executable, "-c", PRELUDE + textwrap.dedent(script), env=env, **options)

    return run_script


def scopes(result):
    return {row["name"]: row for row in result.report["owners"] if row["kind"] == "scope"}


def test_does_nothing_without_the_preload(python):
    script = """
        with tfmon.scope("a"), tfmon.paused():
            tfmon.pause()
            tfmon.resume()
        assert not tfmon.is_loaded() and not tfmon.dump()
        assert set(tfmon.figures()) == {0}
    """
    result = python(script, preload=[])
    assert (result.stdout, result.stderr, result.captures) == ("", "", [])


def test_is_importable_under_tfmon_run(build, run):
    script = "import tfmon; print(tfmon.is_loaded())"
    assert run(build.command, "run", sys.executable, "-c", script, preload=[]).stdout == "True\n"


def test_innermost_scope_is_charged_even_after_an_exception(python):
    result = python("""
        @tfmon.scope("inner")
        def fail():
            bytes(2_000_000)
            raise KeyError

        with tfmon.scope("outer"):
            for _ in range(3):
                try:
                    fail()
                except KeyError:
                    pass
            kept = bytes(1_000_000)
        bytes(9_000_000)
    """)
    outer, inner = (scopes(result)[name] for name in ("outer", "inner"))
    assert (outer["calls"], inner["calls"]) == (1, 3)
    assert outer["allocated_bytes"] == pytest.approx(1_000_000, abs=20_000)
    assert inner["allocated_bytes"] == pytest.approx(6_000_000, abs=20_000)


def test_any_string_names_a_scope(python):
    result = python(r"""
        for name in ("größe", "a\0b", "\udcff"):
            with tfmon.scope(name):
                bytes(1_000_000)
    """)
    assert set(scopes(result)) == {"größe", r"a\x00b", r"\udcff"}


def test_paused_nests(python):
    python("""
        assert is_counting()
        with tfmon.paused():
            with tfmon.paused():
                assert not is_counting()
            assert not is_counting()
        assert is_counting()
    """)


def test_paused_leaves_a_paused_process_paused(python):
    script = """
        with tfmon.paused():
            pass
        assert not is_counting()
        tfmon.resume()
        assert is_counting()
        tfmon.pause()
        assert not is_counting()
    """
    python(script, env={"TFMON_START_PAUSED": "1"})


def test_overlapping_pauses_end_with_the_last(python):
    python("""
        entered, leave = threading.Event(), threading.Event()

        @tfmon.paused()
        def other():
            entered.set()
            leave.wait()

        thread = threading.Thread(target=other, daemon=True)
        with tfmon.paused():
            thread.start()
            entered.wait()
        assert not is_counting()
        leave.set()
        thread.join()
        assert is_counting()
    """)


def test_figures_follow_the_heap_and_the_runtime(python):
    python(f"""
        before = tfmon.figures()
        block = bytes(50_000_000)
        grown = tfmon.figures().heap_live_bytes - before.heap_live_bytes
        assert 50_000_000 <= grown < 50_020_000, grown
        del block
        assert tfmon.figures().live_bytes < 50_000_000 <= tfmon.figures().peak_bytes

        import sys
        sys.path.append({str(MODELS)!r})
        import infer
        interpreter = infer.load({str(MODELS / "dynamic_where.tflite")!r})
        infer.run(interpreter)
        now = tfmon.figures()
        assert now.allocations > now.frees > 0 and now.allocated_bytes > now.live_bytes
        assert now.arena_live_bytes > 0 and now.dynamic_live_bytes > 0, now
        assert now.live_bytes == now.heap_live_bytes + now.arena_live_bytes + now.dynamic_live_bytes
    """)


def test_dump_writes_the_log_before_the_end(python):
    result = python("""
        with tfmon.scope("preprocess"):
            kept = bytes(5_000_000)
        assert tfmon.dump()
        os._exit(0)
    """)
    assert "preprocess" in result.log
