"""The event buffer's three policies, from the setting to the report."""

import pytest

from tests.replay.model import Model
from tests.replay.playing import assert_matches, messages

BLOCKS = 1000
# The op's span is overwritten, or its block's events dropped, long before it ends.
SCRIPT = "op_begin ADD 0 0;" + "malloc 1 10000; free 1;" * BLOCKS + "op_end"


def record(play, **env):
    result = play(SCRIPT, env={"TFMON_LOG_LEVEL": "warn"} | env)
    assert_matches(result.report, Model(SCRIPT))
    return result, result.report["events"]


@pytest.mark.parametrize("policy", ["overwrite", "drop"])
def test_a_full_buffer_warns_once_and_counts_what_it_lost(play, policy):
    _, roomy = record(play)
    assert roomy["kept"] > 2 * BLOCKS and roomy["lost"] == 0
    result, events = record(play, TFMON_BUFFER_EVENTS=256, TFMON_BUFFER_FULL=policy)
    assert (events["when_full"], events["capacity"], events["kept"]) == (policy, 256, 256)
    assert events["kept"] + events["lost"] == roomy["kept"]
    assert len(messages(result)) == 1 and "TFMON_BUFFER" in result.stderr


def test_a_buffer_that_nobody_has_set_fills_without_a_warning(play):
    result = play("malloc 1 10000; free 1;" * 5 * BLOCKS, env={"TFMON_LOG_LEVEL": "warn"})
    assert result.report["events"]["lost"] > 0 and not messages(result)


def test_grow_doubles_and_loses_nothing(play):
    _, events = record(play, TFMON_BUFFER_EVENTS=256, TFMON_BUFFER_FULL="grow")
    assert (events["capacity"], events["lost"]) == (2048, 0)
    assert events["kept"] > 2 * BLOCKS


def test_no_buffer(play):
    result, events = record(play, TFMON_BUFFER_EVENTS=0)
    assert (events["kept"], messages(result)) == (0, [])


def test_only_blocks_of_the_threshold_or_more_get_events(play):
    _, at = record(play, TFMON_EVENT_MIN_BYTES=10000)
    _, above = record(play, TFMON_EVENT_MIN_BYTES=10001)
    assert at["kept"] > 2 * BLOCKS and above["kept"] < BLOCKS / 10
