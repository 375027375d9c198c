"""At default settings, each leak has its own line and its own rate."""

import shlex
import signal
import sys

import pytest

from tests.runtime.reports import one, select
from tests.support import MODELS

THREE_LEAKS = """
    import functools
    queue = []
    @functools.cache
    def preview(key):
        return bytes(24_000)
    for key in range(400):
        preview(key)
        queue.append(np.ones(1000))
        libc.malloc(700)
        passing = [bytes(size) for size in (700, 8000, 24_000)]
        invoke()
"""

RECORDS = """
    import json, logging
    class Keeper(logging.Handler):
        kept = []
        def emit(self, record):
            self.kept.append(record)
    log = logging.Logger("app")
    log.addHandler(Keeper())
    def answer(key):
        invoke()
        log.info("scored %d at %f", key, key / 3)
        return json.dumps([{"name": f"kind {n}", "share": n / 7} for n in range(20)])
    def resident():
        return int(open("/proc/self/statm").read().split()[1]) * os.sysconf("SC_PAGESIZE")
    count = int(sys.argv[2])
    for key in range(2 * count // 3):
        answer(key)
    before = resident()
    for key in range(count // 3):
        answer(key + 1000)
    print((resident() - before) / (count // 3))
"""


def leaks_by_line(report):
    return {leak["line"]: leak for leak in select(report["findings"], kind="leak_per_invoke")}


def test_three_leaks_in_one_owner_stand_apart(app, tfmon):
    run = app(THREE_LEAKS)
    rates = {
        "preview (app.py:9)": 24_033,
        "<module> (app.py:12)": 8016,
        "<module> (app.py:13)": 700,
    }
    leaks = leaks_by_line(run.report)
    assert {line: leak["bytes"] for line, leak in leaks.items()} == pytest.approx(rates, rel=0.25)
    assert [line for line in rates if "freed at the end" not in leaks[line]["evidence"]] == [
        "<module> (app.py:13)"
    ]
    # The cache's own table grows a little too.
    growing = [site for site in run.report["sites"] if site["bytes_per_invoke"] > 100]
    assert {site["frames"][0]: site["bytes_per_invoke"] for site in growing} == pytest.approx(
        rates, rel=0.25
    )
    text = tfmon("report", "--table", "findings", run.capture).stdout
    assert all(source in text for source in ("bytes(24_000)", "np.ones(1000)", "libc.malloc(700)"))

    def check(*texts):
        flags = [word for text in texts for word in ("--ignore-site", text)]
        return tfmon("check", "--no-leaks", *flags, run.capture)

    result = check("preview", "app.py:12")
    assert (result.returncode, result.stdout.count("app.py:")) == (1, 1)
    assert "app.py:13" in result.stdout
    assert check("preview", "app.py:12", "app.py:13").returncode == 0
    assert check("").returncode == 2


def test_any_number_of_owners_have_their_sites(app):
    run = app("""
        import tfmon
        for _ in range(100):
            invoke()
            for index in range(130):
                with tfmon.scope(f"part {index}"):
                    libc.malloc(20_000) if index == 0 else libc.malloc(index % 61 == 0 and 9000)
    """)
    leaks = select(run.report["findings"], kind="leak_per_invoke")
    assert {leak["name"]: leak["line"] for leak in leaks} == dict.fromkeys(
        ("part 0", "part 61", "part 122"), "<module> (app.py:10)"
    )


@pytest.mark.parametrize("invokes", [3000, 12_000])
def test_small_objects_never_get_the_line_that_needed_a_pool(app, invokes):
    run = app(RECORDS, invokes)
    leak = one(run.report["findings"], kind="leak_per_invoke")
    assert leak["bytes"] == pytest.approx(float(run.stdout), rel=0.25)
    assert leak["line"] == "Keeper.emit (app.py:9)"
    assert leak["command"].startswith("PYTHONMALLOC=malloc tfmon run -- ")


def test_the_printed_command_finds_the_line_of_small_objects(app, python):
    program = """
        seen = None
        for key in range(4000):
            invoke()
            seen = (seen, str(key) * 100)
            passing = [str(n) * 200 for n in range(20)]
        os._exit(0)
    """
    leak = one(app(program, name="my app.py").report["findings"], kind="leak_per_invoke")
    assert leak["site"] is None
    setting, _, _, _, interpreter, *arguments = shlex.split(leak["command"])
    assert interpreter == sys.executable
    again = python(*arguments, env=dict([setting.split("=")]))
    leak = one(again.report["findings"], kind="leak_per_invoke")
    assert leak["line"] == "<module> (my app.py:8)"
    assert leak["bytes"] == pytest.approx(
        sys.getsizeof((0, 0)) + sys.getsizeof("x" * 380), rel=0.25
    )


def test_a_process_with_no_runtime(python, write):
    program = """
        import ctypes, os, signal
        pictures, libc = [], ctypes.CDLL(None)
        def render():
            pictures.append(b"x" * 700_000)
        for _ in range(150):
            render()
            libc.advance_test_clock(ctypes.c_uint64(25_000_000))
        os.kill(os.getpid(), signal.SIGTERM)
    """
    report = python(write("daemon.py", program), status=-signal.SIGTERM).report
    leak = one(report["findings"], kind="leak_over_time")
    assert leak["line"] == report["sites"][0]["frames"][0] == "render (daemon.py:4)"
    assert report["sites"][0]["live_bytes"] == pytest.approx(150 * 700_000, rel=0.01)


@pytest.fixture(scope="module")
def decoder(compiled):
    return compiled("decoder.cc", "libdecoder.so", "-shared", "-fPIC")


def test_a_library_that_keeps_a_block_for_each_thread(app, decoder):
    program = """
        import threading
        library = ctypes.CDLL(sys.argv[2])
        def work():
            library.Smooth()
            invoke()
        for _ in range(300):
            thread = threading.Thread(target=work)
            thread.start(), thread.join()
    """
    leak = one(app(program, decoder).report["findings"], kind="leak_per_invoke")
    assert leak["bytes_per_thread"] == pytest.approx(3000, rel=0.05)
    assert (leak["library"], leak["line"]) == ("libdecoder.so", "work (app.py:8)")
    assert leak["site"][0] == "Smooth (decoder.cc:12)"
    assert "Reuse threads" in leak["advice"]


def test_a_library_that_holds_a_stream_is_named(app, decoder):
    program = """
        library = ctypes.CDLL(sys.argv[2])
        library.OpenStream()
        for _ in range(300):
            invoke()
            library.FeedStream()
        library.CloseStream()
    """
    run = app(program, decoder)
    leak = one(run.report["findings"], kind="leak_per_invoke")
    assert leak["bytes"] == pytest.approx(9000, rel=0.05)
    assert (leak["library"], leak["bytes_per_thread"]) == ("libdecoder.so", None)
    assert leak["site"][0] == "FeedStream (decoder.cc:16)"
    assert "libdecoder.so" in leak["advice"] and "queue" not in leak["advice"]
    assert "libdecoder.so" in run.log


def test_top_shows_every_worker_with_its_growing_site(run, script, model, tfmon):
    program = """
        kept = []
        for worker in range(2):
            if os.fork() == 0:
                interpreter = infer.load(sys.argv[1])
                for _ in range(100):
                    interpreter.invoke()
                    kept.append(bytes(60_000) if worker else None)
                os.write(1, b"%d\\n" % os.getpid())
                break
        sys.stdin.read()
    """
    env = {"PYTHONPATH": MODELS, "OPENBLAS_NUM_THREADS": 1}
    master = run.start(sys.executable, script(program), model("chain", 2), env=env)
    pids = [master.process.stdout.readline().strip() for _ in range(2)]
    for target in (master.pid, master.output):
        text = tfmon("top", target, "-d", "10ms", "--width", 140).stdout
        assert all(f"python {pid}" in text for pid in pids), text
        rows = [line.split() for line in text.partition("Growing sites")[2].splitlines()]
        assert any(row[:2] == ["<module>", "(app.py:11)"] and "+60.0" in row for row in rows), text
        assert any(row[:1] == ["application"] and row[2] == "MB" for row in rows), text
