"""Writes shim/link_order.ld, from profiles of what every process runs."""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.bench.driver.counts import Subject
from tests.bench.driver.scenes import scene_command
from tests.bench.driver.workloads import GROWING, MODELS, TINY, program, wake_word_model

LEAST_LARGE_BYTES = 2048
LONGEST_NAME = 86
# It ends without a log, whose code a running process has no need of.
LOADING = """import infer, os, sys
large, small = map(infer.load, sys.argv[1:])
for interpreter in [large] * 2 + [small] * 40:
    interpreter.invoke()
os._exit(0)"""
SCRIPT = """/* Made by `scripts/bench --link-order`. A name that no longer exists does no harm.

   The kernel maps a library's code in runs of 64 kB, and its data a page at a time. Keeping
   together what every process runs, and the large arrays apart, saves faults and resident pages. */
SECTIONS {{
  .text.at_start : {{
    *(.text.startup .text.startup.*)
    *crtbegin*.o(.text) *libc_nonshared.a:*(.text) *libgcc.a:_popcount*(.text)
{functions}
    *(.text.*Entries*Invoke* .text.*_Rb_tree_[dir]* .text.unlikely.*Quickly*)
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


def profiles_of(build: Path, *words: object, is_stepped: bool = False) -> dict[str, str]:
    """Runs a command under the preload, and gives callgrind's profiles by their suffixes."""
    subject = Subject(build, True)
    command = ["valgrind", "--tool=callgrind", "--trace-children=yes", "--demangle=no"]
    command += ["--compress-strings=no", f"--instr-atstart={'no' if is_stepped else 'yes'}"]
    command += ["env", f"LD_PRELOAD={subject.preload(is_stepped)}", "HOME=/"]
    command += ["TFMON_OUTPUT=.", "TFMON_LOG_LEVEL=info", "BENCH_UNIT_NANOSECONDS=30000000"]
    with subject.start([*command, *words]) as (process, folder):
        process.finish()
        paths = folder.glob("callgrind.out.*")
        return {path.suffix: path.read_text(errors="replace") for path in paths}


def functions_by_use(build: Path) -> list[set[str]]:
    """Those of a descendant, of steady invokes, of a root's start, of its exit, and of a load."""
    [trivial] = program(build, "trivial")
    family = profiles_of(build, *program(build, "faults", 1, trivial)).values()
    descendant = [text for text in family if re.search(f"^cmd: +{re.escape(trivial)}", text, re.M)]
    invokes: list[str] = []
    for model in filter(None, (TINY, GROWING, wake_word_model("okay_nabu"))):
        profiles = profiles_of(build, *scene_command("plain", 100, model), is_stepped=True)
        invokes += [text for suffix, text in profiles.items() if suffix != ".1"]
    with tempfile.TemporaryDirectory() as folder:
        mobilenet = Path(folder) / "mobilenet_v2.tflite"
        subprocess.run(
            [sys.executable, MODELS / "make_model.py", "mobilenet_v2", mobilenet], check=True
        )
        python = (f"PYTHONPATH={MODELS}", "OPENBLAS_NUM_THREADS=1", sys.executable, "-c", LOADING)
        load = profiles_of(build, *python, mobilenet, TINY).values()
    uses = (descendant, invokes, profiles_of(build, trivial).values(), load)
    of_descendant, of_invokes, of_root, of_load = (
        set(re.findall(r"^c?fn=([^'\s]+)", "".join(texts), re.M)) for texts in uses
    )
    return [of_descendant, of_invokes, of_root & of_load, of_root, of_load]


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
    for functions in functions_by_use(build):
        patterns |= dict.fromkeys(sorted(map(pattern_of, own & functions)))
    large = [name for size, kind, name in symbols if kind == "b" and size >= LEAST_LARGE_BYTES]
    # The private heap's first bytes are used at once, so they follow the small variables.
    large.sort(key=lambda name: "g_private_heap" not in name)
    arrays = "\n".join(f"    *(.bss.{name})" for name in large)
    return SCRIPT.format(functions="\n".join(patterns), arrays=arrays)
