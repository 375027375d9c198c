"""Makes memory cgroups within the test's own, of either version."""

import os
from pathlib import Path

# The files that set the limit and stop swapping, by the controllers in /proc/self/cgroup.
FILES = {
    "": ("memory.max", "memory.swap.max"),
    "memory": ("memory.limit_in_bytes", "memory.swappiness"),
}


def make_cgroup(name, limit_bytes):
    """Gives its folder, which the caller must remove, or None if none can be made."""
    for line in Path("/proc/self/cgroup").read_text().splitlines():
        _, controllers, path = line.split(":", 2)
        folder = Path(
            "/sys/fs/cgroup", controllers, path.lstrip("/"), f"tfmon-{os.getpid()}-{name}"
        )
        if controllers not in FILES or not (folder.parent / "cgroup.procs").exists():
            continue
        try:
            folder.mkdir()
        except OSError:
            continue
        limit, swap = (folder / file for file in FILES[controllers])
        if not limit.exists():
            folder.rmdir()
            continue
        limit.write_text(str(limit_bytes))
        if swap.exists():
            swap.write_text("0")
        return folder
    return None
