"""For scripts/test-runtimes, which names this file and an environment that has MediaPipe."""

import pytest

from tests.runtime.reports import XNNPACK, assert_consistent, op, problems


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
    assert op(watched.report, XNNPACK, "init")["bytes_at_peak"] == pytest.approx(14e6, rel=0.1)
    assert op(watched.report, XNNPACK)["calls"] == watched.report["invokes"] == 30


def test_clean_loop_raises_no_alarm(watched):
    assert problems(watched.report) == set()
