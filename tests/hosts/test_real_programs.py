"""Programs that know nothing of TFLite give the same output, and their helpers leave no trace."""

import sys

import pytest

from tests.support import ROOT

pytestmark = pytest.mark.native

PYTHON = """
import hashlib, multiprocessing, subprocess, sys
from concurrent.futures import ThreadPoolExecutor

def work(n):
    return hashlib.sha256(b"".join(bytes(i) for i in range(n * 100))).hexdigest()

if __name__ == "__main__":
    with ThreadPoolExecutor(8) as threads:
        print(*threads.map(work, range(20)))
    for method in ("fork", "spawn", "forkserver"):
        with multiprocessing.get_context(method).Pool(2) as processes:
            print(*processes.map(work, range(6)))
    print(subprocess.run(["sh", "-c", "echo out; echo err >&2"], capture_output=True))
    sys.exit(3)
"""
GIT = """
export GIT_CONFIG_GLOBAL=/dev/null GIT_{AUTHOR,COMMITTER}_{NAME=t,EMAIL=t@t,DATE=2020-01-01T00:00Z}
set -e; cd "$(mktemp -d -p .)"; git init -q -b main
for i in 1 2 3; do seq "$i" 3 3000 > numbers; git add numbers; git commit -q -m "$i"; done
git gc -q; git fsck; git log --stat; exit 0
"""
PIPELINE = (
    "seq 100000 | sort -r | gzip | gunzip | awk 'NR % 7 == 0' | head -n 5000 | sha1sum; exit 4"
)
SOURCE = ROOT / "tests/hosts/programs/tls_destructors.cc"
COMMANDS = {
    "python": [sys.executable, "program.py"],
    "git": ["bash", "-c", GIT],
    "gcc": ["g++", "-O1", "-S", "-o", "-", "-I", ROOT, SOURCE],
    "pipeline": ["bash", "-c", PIPELINE],
}


@pytest.mark.parametrize(
    "env",
    [{}, {"TFMON_STACKS": "256"}, {"TFMON_ALLOCATOR": "mimalloc"}],
    ids=["default", "stacks", "mimalloc"],
)
@pytest.mark.parametrize("name", COMMANDS)
def test_same_output_and_status(run, name, env):
    (run.directory / "program.py").write_text(PYTHON)
    bare = run(*COMMANDS[name], preload=[], status=None)
    assert bare.stdout and not bare.stderr
    result = run(*COMMANDS[name], env=env, status=bare.status)
    assert result.stdout == bare.stdout
    # The compiler proper is the only descendant that is large enough for a capture.
    files = [path for path in result.output.iterdir() if not path.name.startswith("cc1plus.")]
    assert sorted(files) == [result.capture.with_suffix(".log"), result.capture]
    assert result.report["total"]["allocations"] > 50
    lines = result.stderr.splitlines()
    assert len(lines) <= 2 and all(line.startswith("tfmon: ") for line in lines)


def test_another_preloads_mmap_is_not_bypassed(run, build):
    program = """
import ctypes
libc = ctypes.CDLL(None)
libc.mmap64.restype = ctypes.c_void_p
frame = ctypes.c_void_p(libc.mmap64(None, 4096, 1, 1, 1000, 0))
assert frame.value != ctypes.c_void_p(-1).value
print(ctypes.string_at(frame), libc.munmap(frame, 4096))
"""
    preload = [build.library, build.file("tests/hosts/libemulated_device.so")]
    assert run(sys.executable, "-c", program, preload=preload).stdout == "b'a frame' 0\n"
