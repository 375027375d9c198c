"""Asks pprof about a profile."""

import re
import subprocess


def pprof(path, *flags):
    argv = ["go", "tool", "pprof", *flags, path]
    result = subprocess.run(argv, capture_output=True, text=True, check=False)
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


def top(path, sample_type, *flags):
    """Each name's own figure, and each name's figure with its callees'."""
    unit = ["-unit=B"] if sample_type.endswith("space") else []
    everything = ["-nodefraction=0", "-nodecount=0"]
    text = pprof(path, "-top", f"-sample_index={sample_type}", *everything, *unit, *flags)
    rows = re.findall(r"^ *(-?\d+)B? +\S+% +\S+% +(-?\d+)B? +\S+% +(.*)$", text, re.MULTILINE)
    return {name: int(own) for own, _, name in rows}, {name: int(all_) for _, all_, name in rows}
