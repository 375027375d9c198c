import pytest

from tests.replay.playing import Player


@pytest.fixture
def play(run):
    return Player(run)
