"""Every hook and malloc call of real instrumented runtimes, made again."""

import pytest

from tests.replay.model import Model
from tests.replay.playing import assert_matches, row_of
from tests.replay.script import RECORDINGS, load_recording

NAMES = sorted(path.stem for path in RECORDINGS.glob("*.calls"))


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(
    "env",
    [{}, {"TFMON_EVENT_MIN_BYTES": 0}, {"TFMON_BUFFER_EVENTS": 0}, {"TFMON_STACKS": 0}],
    ids=["default", "all_events", "no_events", "stacks"],
)
def test_recording(play, name, env):
    script = load_recording(name)
    report = play(script, env=env).report
    assert (report["attached"], report["ended"]) == ("hooks", "exit")
    assert report["peak_uncertainty_bytes"] == 0 and report["counts_are_whole"]
    assert_matches(report, Model(script))


def test_the_log_names_the_op_and_its_tensor(play):
    result = play(load_recording("dynamic_where"))
    assert row_of(result.report, "UNIQUE", 0, 6, "invoke")["allocations"] > 900
    largest = result.report["tensors"][0]
    assert (largest["name"], largest["node"], largest["tensor"]) == ("WHERE", 1, "Where")
    assert "UNIQUE_6" in result.log and "WHERE_1" in result.log


def test_strong_hooks_beat_weak_ones_in_the_program(run, play):
    script = load_recording("while_growing")
    assert run(*play.command(script, "player_weak_hooks")).report["ops"] == []

    command = play.command(script, "player_strong_hooks")
    assert_matches(run(*command).report, Model(script))
    bare = run(*command, preload=[])
    assert (bare.stderr, bare.captures) == ("", [])
