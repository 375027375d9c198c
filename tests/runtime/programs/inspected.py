"""Programs that get ready, say so, and then wait for a line while a test inspects them."""

import ctypes
import json
import os
import sys
from pathlib import Path

import infer

LIBC = ctypes.CDLL(None)
LIBC.malloc.restype = ctypes.c_void_p
LIBC.free.argtypes = [ctypes.c_void_p]
PR_SET_PTRACER, PR_SET_PTRACER_ANY = 0x59616D61, ctypes.c_ulong(-1)


def wait(**facts):
    # Under Yama, only an ancestor could otherwise read the process.
    LIBC.prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY, 0, 0, 0)
    print(json.dumps({"pid": os.getpid(), **facts}), flush=True)
    sys.stdin.readline()


def load_and_run(model, in_buffer=False, invokes=2, **options):
    interpreter = infer.load(Path(model).read_bytes() if in_buffer else model, **options)
    infer.run(interpreter, invokes)
    return interpreter


def holding(models, **options):
    interpreters = [load_and_run(model, **options) for model in models]
    wait()
    return len(interpreters)
