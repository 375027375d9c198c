"""tfmon.measure(). A bytearray of N bytes is one malloc of N + 1."""

import textwrap

import pytest

PRELUDE = """
import os, sys, threading, tfmon
def is_about(figure, megabytes):
    return 0 <= figure - megabytes * 10**6 < 50_000
def error_of(work):
    try:
        work()
    except tfmon.NotMeasuredError as error:
        return str(error)
"""


@pytest.fixture
def script(python):
    return lambda text, *arguments, **options: python(
        "-c", PRELUDE + textwrap.dedent(text), *arguments, **options
    )


def test_without_the_preload_it_says_what_to_do(script):
    assert "pytest --tfmon" in script("print(error_of(tfmon.measure))", preload=[]).stdout


def test_nests_repeats_and_gains_nothing_from_older_blocks(script):
    script("""
        for _ in range(3):
            older = bytearray(50_000_000)
            with tfmon.measure() as outer:
                del older
                first = bytearray(8_000_000)
                with tfmon.measure() as inner:
                    bytearray(2_000_000)
                    del first
                    kept = bytearray(1_000_000)
                assert is_about(outer.peak_bytes, 10), "so far"
                bytearray(3_000_000)
            del kept
            assert is_about(outer.peak_bytes, 10) and is_about(outer.live_bytes, 1), outer
            assert is_about(inner.peak_bytes, 2) and is_about(inner.live_bytes, 1), inner
    """)


def test_counts_a_thread_that_was_on_the_hot_path(script):
    script("""
        go, done, kept = threading.Lock(), threading.Lock(), [None] * 1000
        go.acquire(), done.acquire()
        def work():
            for _ in range(1000):
                bytearray(999)
            done.release(), go.acquire()
            for index in range(1000):
                kept[index] = bytearray(999)
        thread = threading.Thread(target=work)
        thread.start(), done.acquire()
        with tfmon.measure() as m:
            go.release(), thread.join()
        assert is_about(m.live_bytes, 1) and m.lines[0].name.startswith("work ("), m
    """)


def test_agrees_with_the_totals_on_a_real_model(script, model):
    script(
        """
        import infer
        infer.run(infer.load(sys.argv[1], builtin=True))
        before = tfmon.figures()
        with tfmon.measure() as m:
            interpreter = infer.load(sys.argv[1], builtin=True)
            infer.run(interpreter)
        after = tfmon.figures()
        arenas = [owner for owner in m.owners if owner.name.startswith("the arenas")]
        assert sum(owner.live_bytes for owner in arenas) == after.arena_live_bytes > 1_000_000
        assert abs(m.live_bytes - (after.live_bytes - before.live_bytes)) < 20_000, m
        assert sum(owner.bytes_at_peak for owner in m.owners) == m.peak_bytes
        assert "CONV_2D" in m.report() and "load (infer.py:" in m.report(), m
        """,
        model("conv", 128),
    )


@pytest.mark.parametrize(
    ("step", "invokes", "verdict"),
    [
        ("kept.append(bytearray(2000))", 200, "found"),
        ("kept[:] = [*kept[-9:], bytearray(200_000)]", 200, "none"),
        ("bytearray(5_000_000)", 3, "none"),
        ("kept.append(bytearray(1_000_000))", 3, "unknown"),
    ],
)
def test_judges_leaks_by_its_own_invokes(script, model, step, invokes, verdict):
    text = f"""
        import infer
        interpreter, kept = infer.load(sys.argv[1]), []
        earlier = [(interpreter.invoke(), bytearray(10_000)) for _ in range(500)]
        with tfmon.measure() as m:
            for _ in range({invokes}):
                interpreter.invoke()
                earlier.pop()
                {step}
        print(m.leaks)
    """
    assert script(text, model("tiny_ops")).stdout == verdict + "\n"


def test_new_code_in_the_place_of_old_has_its_own_line(script):
    """Each function is freed before the next is compiled, so their objects share addresses."""
    program = """
        import tfmon
        kept = []
        with tfmon.measure() as measure:
            for number in range(10, 40):
                source = "\\n" * (number % 3) + "kept.append(bytearray(100_000))"
                exec(compile(source, f"made{number // 3}.py", "exec"))
        # The loop's own line can be as large, when Python's table of names grows.
        large = [line.name for line in measure.lines if line.live_bytes >= 100_000]
        print(*sorted(name for name in large if "<string>" not in name), sep=";")
    """
    expected = sorted(
        f"<module> (made{number // 3}.py:{number % 3 + 1})" for number in range(10, 40)
    )
    assert script(program).stdout.strip().split(";") == expected


def test_a_pause_leaves_no_figure(script):
    script("""
        with tfmon.measure() as m, tfmon.paused():
            assert "paused" in error_of(tfmon.measure().__enter__)
        assert "paused" in error_of(lambda: m.peak_bytes)
        with tfmon.measure() as m:
            bytearray(1_000_000)
        assert is_about(m.peak_bytes, 1)
    """)


def test_a_forked_child_keeps_only_its_own_threads_pause(script):
    script("""
        def counts():
            before = tfmon.figures().allocated_bytes
            bytearray(1_000_000)
            return tfmon.figures().allocated_bytes > before
        inside, leave = threading.Event(), threading.Event()
        def load():
            with tfmon.paused():
                inside.set(), leave.wait()
        threading.Thread(target=load).start(), inside.wait()
        if os.fork() == 0:
            os._exit(not counts())
        with tfmon.paused():
            if (child := os.fork()) == 0 and counts():
                os._exit(1)
        if child == 0:
            os._exit(not counts())
        leave.set()
        assert [os.wait()[1], os.wait()[1]] == [0, 0]
    """)
