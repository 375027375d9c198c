"""Ten times as many cost about ten times the instructions. A quadratic cost would take far more."""

import re

import pytest


def instructions(run, program, count, preload):
    profile = run.directory / "callgrind.out"
    callgrind = ["valgrind", "--tool=callgrind", "--trace-children=yes"]
    command = ["env", f"LD_PRELOAD={preload}", run.build.file(program), count]
    run(*callgrind, f"--callgrind-out-file={profile}", *command, preload=[])
    return int(re.findall(r"^totals: (\d+)", profile.read_text(errors="replace"), re.M)[0])


@pytest.mark.parametrize(
    ("program", "count", "is_preloaded"),
    [("tests/hosts/mappings", 4000, True), ("tests/unit/hooks/many_interpreters", 500, False)],
    ids=["mappings", "interpreters"],
)
def test_the_cost_of_those_alive_at_once(run, library, program, count, is_preloaded):
    preload = f"{library}:" * is_preloaded + str(run.build.isolation)
    one, few, many = (instructions(run, program, n, preload) for n in (1, count, 10 * count))
    assert 5 < (many - one) / (few - one) < 13
