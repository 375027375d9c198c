"""The source keeps to the picture of the layers in docs/architecture.md."""

import collections
import graphlib
import json
import re
from pathlib import Path

import pytest

from tests.support import ROOT

TOPS = ["buffer", "hooks", "report", "shim"]
COMMAND_ONLY = ("hooks/inspect", "report/symbols", "report/export", "report/page", "report/cli")
SOURCES = {
    # A raw string holds code that tfmon prints, and not its own.
    str(path.relative_to(ROOT)): re.sub(r'(?s)R"\(.*?\)"', '""', path.read_text())
    for top in TOPS
    for path in (ROOT / top).rglob("*")
    if path.suffix in (".h", ".cc") and path.name != "no_assertions.h"
}


def layers():
    """The folders, lowest first."""
    picture = (ROOT / "docs/architecture.md").read_text().split("```")[1]
    lines = [line.replace("<", "").split() for line in reversed(picture.strip().splitlines())]
    return [(top + name).removesuffix("/.") for top, *names in lines for name in names]


def folder_of(path):
    return path.rpartition("/")[0]


def includes_of(text):
    return re.findall(r'^#include "(.*)"', text, re.MULTILINE)


def may_include(folder, other):
    takes_snapshots = (folder, other) == ("report/cli", "hooks/inspect")
    is_apart = folder.startswith("report") and other.startswith("hooks") and not takes_snapshots
    is_in_command = folder.startswith("shim") and other.startswith(COMMAND_ONLY)
    return layers().index(other) <= layers().index(folder) and not is_apart and not is_in_command


def files_with(pattern):
    code = {path: re.sub(r"//.*", "", text) for path, text in SOURCES.items()}
    return {path for path, text in code.items() if re.search(pattern, text)}


def test_the_picture_has_every_folder():
    assert sorted(layers()) == sorted({folder_of(path) for path in SOURCES})


def upward_includes(sources):
    return [
        (path, included)
        for path, text in sources.items()
        for included in includes_of(text)
        if not may_include(folder_of(path), folder_of(included))
    ]


def test_no_include_goes_upward():
    assert upward_includes(SOURCES) == []


@pytest.mark.parametrize(
    ("path", "included"),
    [
        ("buffer/os/pages.cc", "buffer/format/fact.h"),
        ("report/cli/run.cc", "hooks/elf/object_table.h"),
        ("shim/alloc/fork.cc", "report/cli/child.h"),
    ],
)
def test_such_an_include_in_a_real_source_would_be_found(path, included):
    changed = {path: f'{SOURCES[path]}#include "{included}"\n'}
    assert upward_includes(changed) == [(path, included)]


def test_no_files_depend_on_each_other_in_a_circle():
    """A header and its source count as one."""
    sorter = graphlib.TopologicalSorter()
    for path, text in SOURCES.items():
        unit = path.rpartition(".")[0]
        sorter.add(unit, *({name.removesuffix(".h") for name in includes_of(text)} - {unit}))
    order = list(sorter.static_order())
    assert order.index("buffer/os/sync") < order.index("shim/process/life_cycle")


def test_each_file_opens_with_its_job():
    """A source may leave that to its header."""
    silent = [
        path
        for path, text in SOURCES.items()
        if not text.startswith(("//", "/*"))
        and not (
            path.endswith(".cc")
            and text.startswith('#include "')
            and includes_of(text)[0] in SOURCES
        )
    ]
    assert silent == []


def test_only_attach_writes_to_a_runtime():
    """Elsewhere a runtime's objects are const. The shim patches only tables of symbols."""
    writers = {p for p in files_with(r"[.>]Patch\(|const_cast") if p.startswith(("hooks", "shim"))}
    assert {p for p in writers if folder_of(p) != "hooks/attach"} == {
        "shim/alloc/mimalloc.cc",
        "shim/alloc/operator_new.cc",
    }
    mutable = files_with(r"(?<!const )abi::(Context|Node|Tensor|Operator|Registration)[*&]")
    assert {folder_of(path) for path in mutable} == {"hooks/attach"}


def test_the_shim_includes_one_header_of_the_report_engine():
    included = {
        name
        for path, text in SOURCES.items()
        if path.startswith("shim")
        for name in includes_of(text)
    }
    assert {name for name in included if name.startswith("report/")} == {"report/engine.h"}


def test_the_reader_knows_no_conclusion_and_the_analyses_no_capture():
    conclusions = files_with(r"\b(Report|Finding|Remedy|LeakVerdict|Note)\b")
    assert "report/analysis/analyze.cc" in conclusions
    assert {path for path in conclusions if path.startswith("report/read")} == set()
    readers = files_with(r'#include "report/read/')
    assert {
        path for path in readers if path.startswith(("report/analysis", "report/render"))
    } == set()


def test_a_notes_key_is_only_ever_printed():
    assert files_with(r"\bnote\w*\.key\b") == {
        "report/export/prometheus.cc",
        "report/render/tables/summary.cc",
    }
    assert files_with(r"\bnote\w*\.(key|text)( [=!]=|\.)") == set()


def test_no_source_of_the_report_is_compiled_twice(build):
    sources = collections.Counter()
    for command in json.loads((build.directory / "compile_commands.json").read_text()):
        path = Path(command["directory"], command["file"])
        names = (
            re.findall(r"#include ?<(.*)>", path.read_text()) if "-unity" in path.name else [path]
        )
        sources.update(Path(command["directory"], name).resolve() for name in names)
    assert sources[ROOT / "report/analysis/analyze.cc"] == 1
    assert [
        path
        for path, count in sources.items()
        if count > 1 and path.is_relative_to(ROOT / "report")
    ] == []


def test_no_other_unwinder_walks_a_stack():
    assert files_with(r"\b(_Unwind_Backtrace|backtrace|unw_step)\(") == set()


def test_one_reader_takes_a_runtimes_tensors():
    assert files_with(r"context_?(\.|->)tensors\b") == {
        "hooks/tflite/subgraph_reader.h",
        "hooks/tflite/subgraph_layout.cc",
    }


def test_the_loaders_lock_is_taken_only_at_start():
    assert files_with(r"\bdl_iterate_phdr\(|\bdladdr") == {"hooks/elf/loaded_object.cc"}
    askers = files_with(r"\b(dlsym|dlopen|ListObjectsAtStart|ExtentAtStart)\(")
    assert {folder_of(path) for path in askers} == {
        "shim/alloc",
        "shim/process",
        "hooks/elf",
        "hooks/include",
    }


def test_a_subprojects_users_see_one_header():
    assert [path.name for path in (ROOT / "hooks/include").iterdir()] == ["tfmon.h"]
