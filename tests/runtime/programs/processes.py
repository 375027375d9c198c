"""Forking servers, and long runs."""

import mmap
import os
import random
import signal
import time
from pathlib import Path

import infer
import measure


def fork(work):
    pid = os.fork()
    if pid == 0:
        try:
            work()
        finally:
            os._exit(0)  # As multiprocessing's children end.
    return pid


def killed_workers(model, warm_up, kills):
    """Kills looping children at random moments. Gives each pid the invokes that it finished."""
    interpreter = infer.load(model, builtin=True)
    infer.run(interpreter, warm_up)
    inputs = infer.random_inputs(interpreter)
    finished = memoryview(mmap.mmap(-1, 8)).cast("q")
    delays = random.Random(1)

    def serve():
        while True:
            interpreter.set_tensor(0, inputs[0])
            interpreter.invoke()
            finished[0] += 1

    counts = {}
    for _ in range(kills):
        finished[0] = 0
        pid = fork(serve)
        while finished[0] == 0:
            assert os.waitpid(pid, os.WNOHANG) == (0, 0), "the worker died"
            time.sleep(0.001)
        time.sleep(delays.uniform(0, 0.01))
        os.kill(pid, signal.SIGKILL)
        os.waitpid(pid, 0)
        counts[pid] = finished[0]
    return counts


def preforking_server(model, warm_up, requests):
    """One worker for each count in `requests`. Gives their pids."""
    interpreter = infer.load(model, builtin=True)
    infer.run(interpreter, warm_up)
    pids = [fork(lambda count=count: infer.run(interpreter, count)) for count in requests]
    for pid in pids:
        assert os.waitpid(pid, 0) == (pid, 0)
    return pids


def footprint():
    files = Path(os.environ["TFMON_OUTPUT"]).glob("*.tfmon")
    return {"rss": sum(measure.smaps().values()), "capture": sum(f.stat().st_size for f in files)}


def in_tenths(work):
    """The footprint after the first tenth of the work, and after all of it."""
    work()
    early = footprint()
    for _ in range(9):
        work()
    return [early, footprint()]


def many_invokes(model, invokes):
    interpreter = infer.load(model, builtin=True)
    return in_tenths(lambda: infer.run(interpreter, invokes // 10))


def many_interpreters(model, interpreters):
    def work():
        for _ in range(interpreters // 10):
            infer.load(model, builtin=True).invoke()

    return in_tenths(work)
