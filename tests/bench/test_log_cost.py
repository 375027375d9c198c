"""Pins the instructions that rendering a log takes, since the library does that inside its host."""

import gzip
import platform
import re

from tests.support import ROOT

# What GCC 12 gives on x86-64 for the sample's three models, and a little more.
MOST_FOR_A_LOG = 3_200_000
SCALE = 1 if platform.machine() == "x86_64" else 1.5


def test_instructions_of_a_log(run, build, tmp_path):
    capture, profile = tmp_path / "sample.tfmon", tmp_path / "callgrind.out"
    capture.write_bytes(gzip.decompress((ROOT / "tests/fuzz/sample_v3.tfmon.gz").read_bytes()))
    callgrind = ["valgrind", "--tool=callgrind", f"--callgrind-out-file={profile}"]
    only_the_log = "--toggle-collect=tfmon::report::RenderLog*"
    command = [build.command, "report", "--no-symbols", capture]
    assert "Top ops" in run(*callgrind, only_the_log, *command, preload=[]).stdout
    instructions = int(re.findall(r"^totals: (\d+)", profile.read_text(errors="replace"), re.M)[0])
    assert 100_000 < instructions < MOST_FOR_A_LOG * SCALE
