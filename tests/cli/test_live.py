"""tfmon top, pause and resume."""

import os
import re
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.cli.tools import ask, output_of, refusal_of


def test_pause_and_resume_flip_the_switch(build, tfmon, service):
    def allocations_in_one_request():
        before = build.report(service.capture)["total"]["allocations"]
        ask(service)
        return build.report(service.capture)["total"]["allocations"] - before

    threads = os.listdir(f"/proc/{service.pid}/task")
    assert allocations_in_one_request() > 20 * 400
    assert "is now paused" in output_of(tfmon("pause", service.pid))
    assert "was already paused" in output_of(tfmon("pause", service.capture))
    assert allocations_in_one_request() == 0
    assert "is now on" in output_of(tfmon("resume", service.pid))
    assert allocations_in_one_request() > 20 * 400
    assert os.listdir(f"/proc/{service.pid}/task") == threads


def test_pause_says_why_it_cannot(tfmon, where):
    assert "not running under tfmon" in refusal_of(tfmon("pause", os.getpid()))
    before = where.capture.read_bytes()
    assert "no longer running" in refusal_of(tfmon("pause", where.capture))
    assert where.capture.read_bytes() == before


def test_top_prints_frames_into_a_pipe(tfmon, service):
    ask(service)
    text = output_of(tfmon("top", service.pid, "--frames", 2, "-d", "20ms", "--sort", "calls"))
    assert text.count("20 invokes (0/s)") == 2
    assert "\x1b" not in text
    resident = re.search(r"VmRSS:\s+(\d+)", Path(f"/proc/{service.pid}/status").read_text())[1]
    assert float(re.search(r"RSS ([\d.]+) MB", text)[1]) == pytest.approx(
        int(resident) * 1024e-6, 0.02
    )


@pytest.mark.parametrize("heading", ["Allocs", "Allocs/s"])
def test_top_sorts_by_a_heading(tfmon, service, heading):
    def first_op():
        with ThreadPoolExecutor() as pool:
            top = pool.submit(tfmon, "top", service.pid, "-d", "200ms", "--sort", heading, "-n", 1)
            while not top.done():
                ask(service)
        return output_of(top.result()).splitlines()[-1].split()[0]

    # UNIQUE allocates for each distinct value, which is far more than any other op does. It has no
    # rate in a frame during which the service did not get to run, so top may need another try.
    assert any(first_op() == "UNIQUE_6" for _ in range(30))


def test_top_follows_a_process_to_its_end(build, terminal, service):
    screen = terminal("top", service.pid, "-d", "50ms", lines=16)
    screen.expect("0 invokes")
    ask(service)
    screen.expect("20 invokes")
    screen.type("sss")
    screen.expect("Ops by allocations")
    screen.until(lambda: re.search(r"Op .*\n  UNIQUE_6", screen.text))
    screen.type("p")
    screen.expect("counting is paused")
    assert build.report(service.capture)["paused"]
    screen.resize(44, 24)
    screen.until(
        lambda: screen.text.startswith("python") and re.search(r"Op +Live.*peak\n", screen.text)
    )
    service.process.kill()
    assert screen.finish() == 0
    assert b"was killed" in screen.raw.split(b"\x1b[?1049l")[-1]
    assert screen.echoes


@pytest.mark.parametrize("ending", ["q", "\x03", signal.SIGTERM])
def test_top_gives_the_terminal_back(terminal, service, ending):
    screen = terminal("top", service.capture, "-d", "1000")
    screen.expect("is running")
    assert not screen.echoes
    if isinstance(ending, str):
        screen.type(ending)
    else:
        screen.process.send_signal(ending)
    assert screen.finish() == 0
    assert screen.echoes
    assert not screen.screen.cursor.hidden


def test_top_outlasts_the_process_and_the_path_to_its_capture(terminal, service):
    screen = terminal("top", service.pid, "-d", "1000")
    screen.expect("is running")
    service.capture.unlink()
    service.process.kill()
    service.process.wait()
    screen.type("p")
    assert screen.finish() == 0
    assert "was killed" in screen.text
