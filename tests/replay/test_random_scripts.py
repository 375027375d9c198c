"""Seeded random allocations, frees, pauses, scopes and threads, against the model."""

import random
from collections import defaultdict
from itertools import count

import pytest

from tests.replay.model import Model
from tests.replay.playing import assert_matches

CLOSING = {"scope_begin": "scope_end", "op_begin": "op_end", "subgraph_begin": "subgraph_end"}


class Generator:
    def __init__(self, seed, threads):
        self.random = random.Random(seed)
        self.threads = list(range(threads))
        # Small blocks alone stay in a thread's batch, which larger ones keep flushing.
        self.size_bits = self.random.choice([7, 12, 17, 22])
        self.ids = count(1)
        self.blocks = []
        self.tensors = []
        self.arenas = {}
        self.thread = 0
        self.open = defaultdict(list)

    def size(self):
        return self.random.randrange(1 << self.random.randint(1, self.size_bits))

    def take(self, items):
        return items.pop(self.random.randrange(len(items))) if items else 0

    def new_block(self):
        self.blocks.append(next(self.ids))
        return self.blocks[-1]

    def allocate(self):
        verb = self.random.choice(["malloc", "malloc", "calloc", "memalign"])
        alignment = 8 << self.random.randrange(10) if verb == "memalign" else ""
        return f"{verb} {self.new_block()} {alignment} {self.size()}"

    def free(self):
        return f"free {self.take(self.blocks)}"

    def reallocate(self):
        return f"realloc {self.take(self.blocks)} {self.new_block()} {1 + self.size()}"

    def refuse(self):
        return f"refused {self.random.choice([0, *self.blocks])} -4096"

    def pause(self):
        off, on = self.random.choice([("pause 1", "pause 0"), ("switch 0", "switch 1")])
        actions = self.random.choices([self.allocate, self.free, self.reallocate], k=3)
        return ";".join([off, *(action() for action in actions), on])

    def begin(self):
        scopes = self.open[self.thread]
        if len(scopes) >= 8:
            return self.end()
        subgraph, number = scopes.count("subgraph_begin"), self.random.randrange(6)
        if scopes[-1:] == ["subgraph_begin"]:
            line = f"op_begin OP{number} {subgraph - 1} {number}"
        else:
            line = self.random.choice([f"scope_begin s{number}", f"subgraph_begin {subgraph} g"])
        scopes.append(line.split()[0])
        return line

    def end(self):
        scopes = self.open[self.thread]
        return CLOSING[scopes.pop()] if scopes else ""

    def tensor(self):
        if self.tensors and self.random.random() < 0.5:
            data = self.take(self.tensors)
            return f"pause 1; tensor_dealloc 1 {data} 4; free {data}; pause 0"
        data, size = next(self.ids), 16 + self.size()
        self.tensors.append(data)
        name = f"t{self.random.randrange(3)}"
        return f"pause 1; malloc {data} {size}; tensor_alloc 1 {data} {size} 0 [1] {name}; pause 0"

    def arena(self):
        arena = self.random.randrange(4)
        old = self.arenas.pop(arena, 0)
        release = f"arena_dealloc {arena // 2} {arena} {old}" if old else ""
        if old and self.random.random() < 0.4:
            return release
        self.arenas[arena] = old + 1 + self.size()
        return f"arena_alloc {arena // 2} {arena} {self.arenas[arena]}; {release}"

    def hand_over(self):
        if self.thread and self.random.random() < 0.01:
            self.threads.remove(self.thread)
            self.thread = 0
            return "leave"
        self.thread = self.random.choice(self.threads)
        return f"thread {self.thread}"

    def script(self, steps):
        usual = {self.allocate: 30, self.free: 30, self.reallocate: 6}
        rare = {
            self.begin: 6,
            self.end: 6,
            self.pause: 1,
            self.refuse: 1,
            self.tensor: 2,
            self.arena: 1,
            self.hand_over: 4 * (len(self.threads) > 1),
            lambda: "figures": 1,
        }
        rarity = self.random.choice([1, 10])
        weights = usual | {action: weight / rarity for action, weight in rare.items()}
        actions = self.random.choices(list(weights), list(weights.values()), k=steps)
        ending = self.random.choice(["exit", "_exit"])
        # First, since a thread that starts inside an op would work for it.
        starts = [f"thread {thread}" for thread in reversed(self.threads)]
        return ";".join([*starts, *(action() for action in actions), f"end {ending}"])


def check(play, seed, threads, **options):
    script = Generator(seed, threads).script(4000)
    model = Model(script)
    result = play(script, **options)
    assert_matches(result.report, model)
    assert result.stdout.splitlines() == model.printed
    return result.report


@pytest.mark.parametrize("seed", range(24))
def test_one_thread_is_exact(play, seed):
    assert check(play, seed, 1)["peak_uncertainty_bytes"] == 0


@pytest.mark.parametrize("seed", range(100, 124))
def test_threads_count_exactly_and_peak_within_the_bound(play, seed):
    assert check(play, seed, 2 + seed % 4)["peak_uncertainty_bytes"] < 1_000_000


@pytest.mark.parametrize("seed", range(200, 206))
@pytest.mark.parametrize(
    "options",
    [
        {"env": {"TFMON_STACKS": "1K"}},
        {"env": {"TFMON_EVENT_MIN_BYTES": 0, "TFMON_BUFFER_FULL": "grow"}},
        pytest.param({"env": {"TFMON_ALLOCATOR": "mimalloc"}}, marks=pytest.mark.native),
    ],
    ids=["stacks", "all_events", "mimalloc"],
)
def test_settings_change_no_figure(play, seed, options):
    check(play, seed, 1 + seed % 2, **options)
