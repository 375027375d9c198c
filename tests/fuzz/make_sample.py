"""Records the current format's samples: `python -m tests.fuzz.make_sample`, after a build.

Once a format is released its samples stay as they are, to show that old captures still open.
"""

import gzip
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.fuzz import directory
from tests.support import ROOT, Build

VERSION = directory.VERSION
SAMPLE = Path(__file__).with_name(f"sample_v{VERSION}.tfmon.gz")
INVOKES = 14
# Each model with whether it runs on builtin kernels alone.
MODELS = {"tiny_ops": False, "dynamic_where": True, "while_growing": True}
SETTINGS = {"TFMON_BUFFER_EVENTS": "512", "TFMON_STACKS": "512K", "OPENBLAS_NUM_THREADS": "1"}
WORKLOAD = f"""
import os, sys
import infer
kept = [infer.load(name + ".tflite", builtin) for name, builtin in {MODELS}.items()]
for interpreter in kept:
    infer.run(interpreter, {INVOKES})
if sys.argv[1] == "killed":
    os.kill(os.getpid(), 9)
"""


def without_local_paths(capture: bytes, folders: set[str]) -> bytes:
    """Each folder gives way to one of the same length, so that no offset moves."""
    for folder in sorted(folders - {"/usr"}, key=len, reverse=True):
        capture = capture.replace(folder.encode(), b"/".ljust(len(folder.encode()), b"x"))
    return capture


def record(ending: str) -> bytes:
    build = Build.from_environment()
    with (
        tempfile.TemporaryDirectory() as output,
        tempfile.TemporaryDirectory(dir="/dev/shm") as live,
    ):
        env = SETTINGS | {
            "LD_PRELOAD": str(build.library),
            "TFMON_OUTPUT": output,
            "TFMON_LIVE": live,
        }
        command = [sys.executable, "-B", "-c", WORKLOAD, ending]
        subprocess.run(command, env=env, cwd=ROOT / "tests/models", check=ending != "killed")
        [capture] = Path(live).iterdir() if ending == "killed" else Path(output).glob("*.tfmon")
        folders = {str(build.directory), str(ROOT), sys.prefix, sys.base_prefix}
        # Paths cannot be replaced within packed bytes.
        return without_local_paths(directory.plain(capture.read_bytes()), folders)


def main() -> None:
    SAMPLE.write_bytes(gzip.compress(directory.seal(directory.read(record("exit"))), mtime=0))
    killed = SAMPLE.with_name(f"sample_v{VERSION}_killed.tfmon.gz")
    killed.write_bytes(gzip.compress(record("killed"), mtime=0))


if __name__ == "__main__":
    main()
