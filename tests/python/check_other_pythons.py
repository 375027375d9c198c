"""What takes further Pythons, which `scripts/test pythons` installs into TEST_PYTHONS."""

import os
import subprocess
from pathlib import Path

import pytest

PYTHONS = Path(os.environ["TEST_PYTHONS"])
PROGRAMS = Path(__file__).parent / "programs"


@pytest.mark.parametrize("name", ["3.9", "3.14t"])
def test_an_unknown_python_gets_native_frames_and_a_note(run, name):
    python = PYTHONS / name / "bin/python"
    # A free-threaded build takes its objects from mimalloc, and not from malloc.
    code = "import ctypes; ctypes.pythonapi.PyMem_RawMalloc(3_000_000)"
    report = run(python, "-c", code, env={"TFMON_STACKS": 3_000_000}).report
    (site,) = (site for site in report["call_sites"] if site["allocated_bytes"] < 4_000_000)
    assert any("Py" in frame for frame in site["frames"])
    assert not any("<module>" in frame for frame in site["frames"])
    assert "no_python_frames" in [note["key"] for note in report["notes"]]


def test_a_python_that_is_loaded_and_unloaded(run, tmp_path):
    subprocess.run(["cc", PROGRAMS / "embedder.c", "-o", tmp_path / "host", "-ldl"], check=True)
    home = PYTHONS / "3.11"
    env = {"TFMON_STACKS": 2_000_000, "PYTHONHOME": home}
    sites = run(tmp_path / "host", home / "lib/libpython3.11.so.1.0", env=env).report["call_sites"]
    blocks = {True: 0, False: 0}
    for site in sites:
        blocks["<module> (<string>:2)" in site["frames"]] += site["allocations"]
    assert blocks == {True: 2, False: 4}
