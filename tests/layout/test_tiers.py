"""Some tier runs every test."""

import json
import re
import subprocess
from pathlib import Path

from tests.support import ROOT
from tests.tiers import tier_of_file

TESTS = ROOT / "tests"
SCRIPT = (ROOT / "scripts/test").read_text()
# No registry has what these need, so the manual says how to run them.
BY_HAND = {"advice/check_real_headers.py"}
RUN_BY_THE_BENCHMARK = {"bench/small_suite.py"}


def files_that_define(pattern, suffix):
    paths = TESTS.rglob(f"*{suffix}")
    return [p.relative_to(TESTS) for p in paths if re.search(pattern, p.read_text(), re.MULTILINE)]


def test_each_file_of_end_to_end_tests():
    scripts = SCRIPT + (ROOT / "scripts/test-runtimes").read_text()
    left_out = {
        str(path)
        for path in files_that_define(r"^def test_\w+\(", ".py")
        if not (tier_of_file(path) if path.name.startswith("test_") else path.stem in scripts)
    }
    assert left_out == BY_HAND | RUN_BY_THE_BENCHMARK


def test_each_file_of_unit_tests_is_built(build):
    targets = json.loads((build.directory / "meson-info/intro-targets.json").read_text())
    groups = [group for target in targets for group in target["target_sources"]]
    built = {Path(s) for g in groups for s in g.get("sources", []) + g.get("unity_sources", [])}
    units = "".join(path.read_text() for path in build.directory.glob("tests/**/*-unity*.cpp"))
    paths = files_that_define(r"^TEST(_[FP])?\(", ".cc")
    assert paths and [p for p in paths if TESTS / p not in built and str(p) not in units] == []


def test_each_suite_of_meson():
    definitions = "".join(path.read_text() for path in TESTS.rglob("meson.build"))
    suites = re.findall(r"\bsuite: '(\w+)'", definitions)
    assert len(suites) == len(re.findall(r"^ *test\(", definitions, re.MULTILINE))
    assert set(suites) == set(
        re.findall(r"check .*(?:meson_suite|sanitized) .* (\w+)$", SCRIPT, re.M)
    )


def test_each_stage():
    listed = subprocess.check_output([ROOT / "scripts/test", "--list", "release"], text=True)
    assert sorted(listed.split()) == sorted(re.findall(r"^stage_(\w+)\(\)", SCRIPT, re.MULTILINE))
