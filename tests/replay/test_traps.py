"""What real runtimes do that a naive reading of the hooks gets wrong, one case a test."""

import pytest

from tests.replay.model import Model
from tests.replay.playing import assert_matches, counts, row_of


@pytest.fixture
def replay(play):
    """Each test's own arithmetic also checks the model."""

    def checked(script):
        report = play(script).report
        assert_matches(report, Model(script))
        return report

    return checked


def allocated(report, *owner):
    return row_of(report, *owner)["allocated_bytes"]


def test_a_paused_block_is_counted_once_by_its_hook(replay):
    report = replay("pause 1; malloc 1 1016; tensor_alloc 1 1 1016 0 [4] t; pause 0")
    assert counts(report["allocators"]["heap"]) == (0, 0, 0, 0)
    assert counts(report["allocators"]["dynamic"]) == counts(report["total"]) == (1, 0, 1016, 1016)


def test_pause_concerns_one_thread_and_does_not_nest(replay):
    report = replay("""
        thread 1; thread 0
        pause 1; pause 1; malloc 1 1; thread 1; malloc 2 20; thread 0; malloc 3 300
        pause 0; malloc 4 4000; pause 0; pause 1; malloc 5 50000""")
    assert report["total"]["allocated_bytes"] == 4020


def test_frees_are_processed_whatever_the_switch_says(replay):
    report = replay("""
        pause 1; memalign 1 64 704; arena_alloc 0 1 640; pause 0; arena_dealloc 0 1 640; free 1
        malloc 2 9012; pause 1; tensor_dealloc 1 2 9012; free 2; pause 0""")
    assert counts(report["allocators"]["arena"]) == (1, 1, 640, 0)
    assert counts(report["allocators"]["heap"]) == (1, 1, 9012, 0)
    assert counts(report["allocators"]["dynamic"]) == (0, 0, 0, 0)


@pytest.mark.parametrize(
    "growth",
    [
        "tensor_dealloc 1 1 100; free 1; malloc 2 {size}",
        "malloc 2 {size}; tensor_dealloc 1 1 100; free 1",
        "tensor_dealloc 1 1 100; realloc 1 2 {size}",
        "realloc 1 2 {size}; tensor_dealloc 1 1 100",
    ],
)
@pytest.mark.parametrize("size", [117, 500016], ids=["in_place", "moved"])
def test_tensor_growth_in_any_order(replay, growth, size):
    report = replay(f"""
        pause 1; malloc 1 116; tensor_alloc 1 1 116 0 [1] t; pause 0
        pause 1; {growth.format(size=size)}; tensor_alloc 1 2 {size} 100 [1] t; pause 0""")
    assert counts(report["total"]) == (2, 1, 116 + size, size)
    assert report["total"]["peak_bytes"] == size


@pytest.mark.parametrize(
    "growth", ["{hooks}; memalign 2 64 3064; free 1", "memalign 2 64 3064; free 1; {hooks}"]
)
def test_an_arena_grows_under_one_id(replay, growth):
    hooks = "arena_alloc 0 7 3000; arena_dealloc 0 7 1000"
    report = replay(f"""
        pause 1; memalign 1 64 1064; arena_alloc 0 7 1000; pause 0
        pause 1; {growth.format(hooks=hooks)}; pause 0""")
    assert counts(report["total"]) == (2, 1, 4000, 3000)
    assert report["allocators"]["arena"]["peak_bytes"] == 4000


def test_a_tensor_is_freed_at_the_size_it_was_allocated(replay):
    report = replay("""
        pause 1; malloc 1 785040; tensor_alloc 1 1 785040 16 [1,2] t; pause 0
        pause 1; tensor_dealloc 1 1 104672; free 1; pause 0""")
    assert counts(report["allocators"]["dynamic"]) == (1, 1, 785040, 0)


def test_null_fields_a_moved_tensor_and_a_negative_arena_id(replay):
    report = replay("""
        subgraph_begin 0 (null); op_begin SUM 0 3
        pause 1; malloc 1 20; tensor_alloc 1 1 20 999 null (null); pause 0; op_end; subgraph_end
        pause 1; tensor_dealloc 2 1 4; free 1; tensor_dealloc 3 0 0; pause 0
        arena_alloc 0 -2147483648 64; arena_alloc 0 -1 128; arena_dealloc 0 -2147483648 64""")
    assert counts(report["allocators"]["dynamic"]) == (1, 1, 20, 0)
    assert counts(report["allocators"]["arena"]) == (2, 1, 192, 128)
    assert [(t["name"], t["tensor"], t["shape"]) for t in report["tensors"]] == [("SUM", "", "?")]


FAILED_INVOKE = """
    subgraph_begin 0 main; op_begin WHILE 0 0
    enter; subgraph_begin 2 body; op_begin ADD 2 0; malloc 1 10; free 1; leave"""


def test_scopes_left_open_close_when_the_stack_unwinds(replay):
    report = replay(f"scope_begin app; enter; {FAILED_INVOKE}; leave; malloc 2 500; end _exit")
    assert (allocated(report, "ADD", 2, 0, "invoke"), allocated(report, "app")) == (10, 500)
    assert [thread["name"] for thread in report["in_flight"]] == ["app"]


def test_scopes_left_open_close_when_their_subgraph_begins_again(replay):
    report = replay(FAILED_INVOKE * 1000 + "; subgraph_begin 0 main; subgraph_end; malloc 2 500")
    assert allocated(report, "ADD", 2, 0, "invoke") == 10 * 1000
    assert allocated(report, "application") == 500


def test_an_op_that_swallows_an_inner_error_ends_with_all_inside_it(replay):
    report = replay(f"{FAILED_INVOKE}; op_end; malloc 2 500; subgraph_end; malloc 3 7000")
    assert (allocated(report, "runtime"), allocated(report, "application")) == (500, 7000)


def test_prepare_ends_at_the_next_hook_or_when_the_stack_unwinds(replay):
    report = replay("""
        enter; prepare ADD 0 0; malloc 1 1; prepare MUL 0 1; malloc 2 20
        pause 1; memalign 3 64 704; arena_alloc 0 1 640; pause 0; malloc 4 300
        prepare SUM 0 2; enter; malloc 5 4000; leave; leave; malloc 6 50000""")
    prepared = [allocated(report, n, 0, i, "prepare") for i, n in enumerate(["ADD", "MUL", "SUM"])]
    assert prepared == [1, 20, 4000]
    assert allocated(report, "application") == 50300
    assert not any(op["arena_live_bytes"] for op in report["ops"])


def test_prepare_during_an_invoke_and_inside_while(replay):
    report = replay("""
        subgraph_begin 0 main; prepare WHILE 0 0; malloc 1 1; op_begin WHILE 0 0
        enter; prepare ADD 2 0; malloc 2 20; leave; malloc 3 300; op_end; malloc 4 4000
        subgraph_end""")
    assert allocated(report, "WHILE", 0, 0, "prepare") == 1
    assert allocated(report, "ADD", 2, 0, "prepare") == 20
    assert allocated(report, "WHILE", 0, 0, "invoke") == 300
    assert allocated(report, "runtime") == 4000


def test_a_node_index_repeats_across_subgraphs_and_models(replay):
    report = replay("""
        subgraph_begin 0 main; op_begin IF 0 0; malloc 1 1
        subgraph_begin 1 then; op_begin IF 1 0; malloc 2 20; op_end; subgraph_end
        malloc 3 300; op_end; subgraph_end
        op_begin ADD 0 0; malloc 4 4000; op_end""")
    owners = [("IF", 0), ("IF", 1), ("ADD", 0)]
    assert [allocated(report, *owner, 0, "invoke") for owner in owners] == [301, 20, 4000]


def test_deep_nesting(replay):
    levels = range(40)
    opening = ";".join(f"subgraph_begin {i} s; op_begin WHILE {i} 0" for i in levels)
    closing = ";".join(f"malloc {i + 1} {i + 1}; op_end; subgraph_end" for i in reversed(levels))
    report = replay(f"{opening}; {closing}")
    assert all(allocated(report, "WHILE", i, 0, "invoke") == i + 1 for i in levels)


def test_interpreter_end_writes_the_log_and_counting_goes_on(play):
    script = "op_begin ADD 0 5; malloc 1 100; op_end; interpreter_end; wait; free 1; malloc 2 30"
    result = play.start(script)
    assert "ADD_5" in result.log
    assert result.wait(stdin="\n").status == 0
    assert_matches(result.report, Model(script))


def test_a_thread_that_an_op_starts_works_for_whichever_op_is_running(play):
    report = play("""
        thread 1; thread 0; subgraph_begin 0 main
        op_begin CONV_2D 0 0; thread 2; malloc 1 1; thread 1; malloc 2 20; thread 0; op_end
        op_begin CONV_2D 0 1; thread 2; malloc 3 300; thread 0; op_end; subgraph_end""").report
    assert [allocated(report, "CONV_2D", 0, node, "invoke") for node in (0, 1)] == [1, 300]
    assert allocated(report, "application") == 20
