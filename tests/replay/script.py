"""Scripts for the player: one call a line. Blocks and tensors go by number, and block 0 is null.

The recordings use these, with `#` lines that say what the application is doing:

    malloc ID SIZE | calloc ID SIZE | memalign ID ALIGN SIZE | realloc OLD NEW SIZE | free ID
    pause 0|1 | prepare NAME SUBGRAPH NODE | op_begin NAME SUBGRAPH NODE | op_end
    subgraph_begin SUBGRAPH NAME | subgraph_end
    tensor_alloc TENSOR DATA HOOK_BYTES BYTES_FIELD DIMS NAME
    tensor_dealloc TENSOR DATA BYTES_FIELD
    arena_alloc SUBGRAPH ARENA BYTES | arena_dealloc SUBGRAPH ARENA BYTES

Tests add these:

    interpreter_end         the eleventh hook
    refused OLD SIZE        a malloc, or a realloc of OLD, that must fail
    pass_seconds N                                                         tfmon's clock
    scope_begin NAME | scope_end | switch 0|1 | dump RESULT | figures      tfmon.h
    enter | leave           go a frame deeper, or return; a thread ends by leaving its first
    thread N                hand over to thread N, starting it if need be; 0 is the main one
    fork fork|_Fork|raw     the child goes on; the parent waits, then resumes after `parent`
    end exit|_exit|kill|abort|crash | end exec SCRIPT
    chdir PATH | wait       print a newline, and wait for input
"""

import re
from pathlib import Path

RECORDINGS = Path(__file__).parent / "recordings"


def lines_of(text):
    """Splits at newlines and semicolons."""
    return [line.strip() for line in re.split("[\n;]", text) if line.strip()]


def write_script(path, text):
    path.write_text("".join(f"{line}\n" for line in lines_of(text)))
    return path


def load_recording(name):
    """A recording, with the runtime's work a frame below the application's, as it was."""
    lines = []
    is_inside = False
    for line in lines_of((RECORDINGS / f"{name}.calls").read_text()):
        if line.startswith("#"):
            lines += ["leave"] * is_inside
            is_inside = bool(re.fullmatch(r"# (allocate|invoke \d+)", line))
            lines += ["enter"] * is_inside
        lines.append(line)
    return "\n".join(lines)
