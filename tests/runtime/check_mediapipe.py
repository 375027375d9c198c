"""For scripts/test-runtimes, which names this file and an environment that has MediaPipe.

Its 1.5 wheel is built on a libc++ whose vectors hold counts and not end pointers.
"""

import pytest

from tests.runtime.reports import PACKED_WEIGHTS, XNNPACK, assert_consistent, one, op, problems


@pytest.fixture(scope="module")
def classify(program, model):
    return lambda **options: program(
        "vision_task.classify", model=model("mobilenet_v2_u8"), invokes=30, **options
    )


@pytest.fixture(scope="module")
def watched(classify):
    return classify()


def test_results_are_identical(watched, classify):
    assert watched.result == classify(preload=[]).result
    assert_consistent(watched.report)


def test_packed_weights_are_under_the_xnnpack_node(watched):
    assert op(watched.report, XNNPACK, "init")["bytes_at_peak"] == PACKED_WEIGHTS
    assert op(watched.report, XNNPACK)["calls"] == watched.report["invokes"] == 30


def test_graph_and_arena_are_read(watched):
    assert one(watched.report["delegates"])["replaced_nodes"] == list(range(1, 66))
    assert op(watched.report, "CAST", subgraph=0, node=0)["calls"] == 30
    image = one(watched.report["arena_tensors"], tensor="image")
    assert image["bytes"] == 224 * 224 * 3 * 4
    # Some releases keep the input of bytes and the output there too.
    arena = one(watched.report["arenas"])
    assert image["bytes"] <= arena["head_bytes"] < 1.3 * image["bytes"]
    assert arena["tail_bytes"] == 0


def test_clean_loop_raises_no_alarm(watched):
    assert problems(watched.report) == set()
