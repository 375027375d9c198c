"""What a script must add up to, worked out by brute force with none of tfmon's machinery."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from tests.replay.script import lines_of


class Owner(NamedTuple):
    name: str
    subgraph: int | None = None
    node: int | None = None
    phase: str | None = None


APPLICATION = Owner("application")
RUNTIME = Owner("runtime")


@dataclass
class Figures:
    allocations: int = 0
    frees: int = 0
    allocated_bytes: int = 0
    live_bytes: int = 0
    peak_bytes: int = 0
    bytes_at_peak: int = 0  # Of an owner, when the total first reached its peak.

    def allocate(self, size):
        self.allocations += 1
        self.allocated_bytes += size
        self.live_bytes += size
        self.peak_bytes = max(self.peak_bytes, self.live_bytes)

    def free(self, size):
        self.frees += 1
        self.live_bytes -= size


class Scope(NamedTuple):
    kind: str  # "prepare", "op", "subgraph" or "named".
    owner: Owner
    depth: int
    subgraph: int | None = None


@dataclass
class Thread:
    scopes: list[Scope] = field(default_factory=list)
    depth: int = 0
    is_paused: bool = False


class Model:
    """Has a method for each verb that bears on the figures."""

    def __init__(self, script, is_on=True):
        self.total = Figures()
        self.allocators = {name: Figures() for name in ("heap", "arena", "dynamic")}
        self.heap = defaultdict(Figures)  # By owner, as are the next two.
        self.tensors = defaultdict(Figures)
        self.calls = Counter()
        self.printed = []  # By each `figures`.
        self.threads = defaultdict(Thread)
        self._number = 0
        self._is_on = is_on
        self._live = {}
        self._history = []  # Each change: the accounts, and the bytes.
        self._history_at_peak = 0
        for line in lines_of(script):
            verb, *words = line.split()
            if verb not in ("#", "refused", "dump", "interpreter_end", "end", "chdir", "wait"):
                getattr(self, verb)(*(int(w) if w.lstrip("-").isdigit() else w for w in words))
        for accounts, change in self._history[: self._history_at_peak]:
            for figures in accounts:
                figures.bytes_at_peak += change

    @property
    def _thread(self):
        return self.threads[self._number]

    @property
    def _owner(self):
        return self._thread.scopes[-1].owner if self._thread.scopes else APPLICATION

    def _allocate(self, key, size, *accounts):
        if not self._is_on:
            return
        assert key not in self._live
        self._live[key] = (size, (self.total, *accounts))
        old_peak = self.total.peak_bytes
        for figures in (self.total, *accounts):
            figures.allocate(size)
        self._history.append((accounts, size))
        if self.total.peak_bytes > old_peak:
            self._history_at_peak = len(self._history)

    def _free(self, key):
        size, accounts = self._live.pop(key, (0, ()))
        for figures in accounts:
            figures.free(size)
        self._history.append((accounts, -size))

    def _end_prepare(self):
        scopes = self._thread.scopes
        if scopes and scopes[-1].kind == "prepare":
            scopes.pop()

    def _begin(self, kind, owner, subgraph=None):
        self._end_prepare()
        self._thread.scopes.append(Scope(kind, owner, self._thread.depth, subgraph))
        if kind != "subgraph":
            self.calls[owner] += 1

    def _end(self, kind):
        scopes = self._thread.scopes
        if any(scope.kind == kind for scope in scopes):
            while scopes.pop().kind != kind:
                pass

    def malloc(self, block, size):
        if not self._thread.is_paused:
            self._allocate(block, size, self.allocators["heap"], self.heap[self._owner])

    calloc = malloc

    def memalign(self, block, _alignment, size):
        self.malloc(block, size)

    def realloc(self, old, block, size):
        self.free(old)
        self.malloc(block, size)

    def free(self, block):
        self._free(block)

    def pause(self, is_paused):
        self._thread.is_paused = is_paused

    def switch(self, is_on):
        self._is_on = is_on

    def prepare(self, name, subgraph, node):
        self._begin("prepare", Owner(name, subgraph, node, "prepare"))

    def op_begin(self, name, subgraph, node):
        self._begin("op", Owner(name, subgraph, node, "invoke"))

    def op_end(self):
        self._end("op")

    def subgraph_begin(self, subgraph, _name):
        scopes = self._thread.scopes
        while any(scope.subgraph == subgraph for scope in scopes):
            scopes.pop()  # An error left it open.
        self._begin("subgraph", RUNTIME, subgraph)

    def subgraph_end(self):
        self._end("subgraph")

    def scope_begin(self, name):
        self._begin("named", Owner(name))

    def scope_end(self):
        self._end("named")

    def tensor_alloc(self, _tensor, data, size, *_stale):
        owner = self._owner if self._thread.scopes else RUNTIME
        self._allocate(("data", data), size, self.allocators["dynamic"], self.tensors[owner])

    def tensor_dealloc(self, _tensor, data, _stale_size):
        self._free(("data", data))

    def arena_alloc(self, _subgraph, arena, size):
        self._end_prepare()
        self._allocate(("arena", arena, size), size, self.allocators["arena"])

    def arena_dealloc(self, _subgraph, arena, size):
        self._end_prepare()
        self._free(("arena", arena, size))

    def enter(self):
        self._thread.depth += 1

    def leave(self):
        thread = self._thread
        thread.depth -= 1
        thread.scopes = [s for s in thread.scopes if s.kind == "named" or s.depth <= thread.depth]
        if thread.depth < 0:
            del self.threads[self._number]
            self._number = 0

    def thread(self, number):
        self._number = number

    def figures(self):
        total = self.total
        self.printed.append(
            f"{total.allocations} {total.frees} {total.allocated_bytes} {total.live_bytes}"
        )
