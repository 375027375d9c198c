"""Runs models on TFLite Micro's wheel. Each word of the command line is one step.

load:PATH       loads a model, and keeps its interpreter
size:BYTES      sets the size of later arenas
preserve        gives later interpreters the linear planner
invoke          runs the latest interpreter
print           has Micro print its own figures
drop[:INDEX]    destroys an interpreter, by default the latest
keep            keeps the latest interpreter past the program's end
bisect:PATH     prints the smallest multiple of 16 bytes in which the model loads and runs
dump:PATH       writes the memory round the latest arena to a file, and prints its address
wait            prints a line, and reads one
"""

import contextlib
import ctypes
import os
import sys
from pathlib import Path

import numpy as np
from tflite_micro.python.tflite_micro import runtime

size = 1_000_000
config = runtime.InterpreterConfig.kAllocationRecording
interpreters = []


def invoke(interpreter):
    details = interpreter.get_input_details(0)
    interpreter.set_input(np.ones(details["shape"], details["dtype"]), 0)
    interpreter.invoke()


def works(path, arena_bytes):
    """An arena that is too small can crash Micro, so a child tries it."""
    if os.fork() != 0:
        return os.wait()[1] == 0
    try:
        os.close(2)
        invoke(runtime.Interpreter.from_file(path, [], arena_bytes, config))
        os._exit(0)
    finally:
        os._exit(1)


def bisect(path):
    low, high = 512, 1 << 16
    assert works(path, high)
    while high - low > 16:
        middle = (low + high) // 32 * 16
        low, high = (low, middle) if works(path, middle) else (middle, high)
    return high


def dump(path):
    """Writes the ragged end of the mapping that glibc has made for a large arena."""
    for line in Path("/proc/self/maps").read_text().splitlines():
        bounds, permissions, *rest = line.split()
        begin, end = (int(bound, 16) for bound in bounds.split("-"))
        if permissions != "rw-p" or len(rest) != 3 or end - begin < size:
            continue
        # A mapping may have merged with its neighbours. A chunk has its size in its second word.
        for page in range(begin, end - size, 4096):
            if 0 < ctypes.c_uint64.from_address(page + 8).value - size < 8192:
                start = page + size - 50_001
                Path(path).write_bytes(ctypes.string_at(start, 50_030))
                print(hex(start))
                return


for step, _, value in (word.partition(":") for word in sys.argv[1:]):
    if step == "load":
        with contextlib.suppress(RuntimeError):
            interpreters.append(runtime.Interpreter.from_file(value, [], size, config))
    elif step == "size":
        size = int(value)
    elif step == "preserve":
        config = runtime.InterpreterConfig.kPreserveAllTensors
    elif step == "invoke":
        invoke(interpreters[-1])
    elif step == "print":
        interpreters[-1].print_allocations()
    elif step == "drop":
        interpreters.pop(int(value or -1))
    elif step == "keep":
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(interpreters[-1]))
    elif step == "bisect":
        print(bisect(value))
    elif step == "dump":
        dump(value)
    else:
        assert step == "wait"
        print("waiting", flush=True)
        sys.stdin.readline()
