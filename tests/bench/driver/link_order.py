"""Writes shim/link_order.ld, from profiles of a descendant's start and exit, and a root's."""

import re
import subprocess
from pathlib import Path

from tests.bench.driver.counts import Subject
from tests.bench.driver.workloads import program

LEAST_LARGE_BYTES = 2048
LONGEST_NAME = 86
SCRIPT = """/* Made by `scripts/bench --link-order`. A name that no longer exists does no harm.

   The kernel maps a library's code in runs of 64 kB, and its data a page at a time. Keeping
   together what every process uses at its start, and the large arrays apart, saves many faults. */
SECTIONS {{
  .text.at_start : {{
    *(.text.startup .text.startup.*)
    *libc_nonshared.a:*(.text)
{functions}
  }}
}} INSERT BEFORE .text;

SECTIONS {{
  .bss.large (NOLOAD) : {{
{arrays}
  }}
}} INSERT AFTER .bss;
"""


def symbols_of(library: Path) -> list[tuple[int, str, str]]:
    """Gives each symbol's size, kind and name."""
    listing = subprocess.check_output(["nm", "--print-size", "--defined-only", library], text=True)
    rows = [line.split() for line in listing.splitlines()]
    return [(int(row[1], 16), row[2].lower(), row[3]) for row in rows if len(row) == 4]


def functions_run(build: Path, is_descendant: bool) -> set[str]:
    subject = Subject(build, True)
    [trivial] = program(build, "trivial")
    command = ["valgrind", "--tool=callgrind", "--trace-children=yes", "--demangle=no"]
    command += ["--compress-strings=no", "env", f"LD_PRELOAD={subject.preload(False)}"]
    command += ["TFMON_OUTPUT=.", "TFMON_LOG_LEVEL=info", "HOME=/"]
    command += program(build, "faults", 1, trivial) if is_descendant else [trivial]
    with subject.start(command) as (process, folder):
        process.finish()
        profiles = [path.read_text(errors="replace") for path in folder.glob("callgrind.out.*")]
    [profile] = [text for text in profiles if re.search(f"^cmd: +{re.escape(trivial)}", text, re.M)]
    return set(re.findall(r"^c?fn=([^'\s]+)", profile, re.M))


def pattern_of(function: str) -> str:
    """Also matches suffixes such as .isra.0, and a constructor's other aliases."""
    name = re.sub(r"([CD])[125]([EI])", r"\1?\2", function.partition(".")[0])
    if not name.startswith("_Z"):
        return f"    *(.text.{name} .text.{name}.*)"
    return f"    *(.text.{name[:LONGEST_NAME]}*)"


def link_order(build: Path) -> str:
    symbols = sorted(symbols_of(build / "shim/libtfmon.so"))
    own = {name for _, kind, name in symbols if kind in "tw"}
    patterns: dict[str, None] = {}
    for is_descendant in (True, False):
        patterns |= dict.fromkeys(
            sorted(map(pattern_of, own & functions_run(build, is_descendant)))
        )
    large = [name for size, kind, name in symbols if kind == "b" and size >= LEAST_LARGE_BYTES]
    # The private heap's first bytes are used at once, so they follow the small variables.
    large.sort(key=lambda name: "g_private_heap" not in name)
    arrays = "\n".join(f"    *(.bss.{name})" for name in large)
    return SCRIPT.format(functions="\n".join(patterns), arrays=arrays)
