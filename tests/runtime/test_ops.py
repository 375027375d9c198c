"""Which op allocated what, on an unmodified runtime."""

import numpy as np
import pytest

from tests.runtime.reports import SAMPLES, XNNPACK, assert_consistent, one, op, select, total


@pytest.mark.parametrize("builtin", [False, True])
@pytest.mark.parametrize("name", SAMPLES)
def test_outputs_are_bit_identical(loop, name, builtin):
    run = loop(name, builtin=builtin)
    assert run.result["digest"] == loop(name, builtin=builtin, preload=()).result["digest"]
    assert (run.report["attached"], run.report["ended"]) == ("kernels", "exit")
    assert run.report["invokes"] == 20
    assert_consistent(run.report)


@pytest.mark.parametrize("builtin", [False, True])
def test_unique_allocates_for_each_distinct_value(loop, builtin):
    x = np.random.default_rng(0).random([256, 256]).astype(np.float32)
    distinct = len(np.unique((x[x > 0.5] * 1000).astype(np.int32)))
    run = loop("dynamic_where", builtin=builtin)
    unique = op(run.report, "UNIQUE", subgraph=0, node=6)
    assert unique["calls"] == 20
    # A tree node for each value, and a few for the vector that doubles.
    assert distinct <= unique["allocations"] / 20 <= distinct + 15
    assert one(run.report["findings"], kind="steady_state_allocation", node=6)["name"] == "UNIQUE"
    assert "UNIQUE" in run.log


@pytest.mark.parametrize("name", ["dynamic_where", "tiny_ops", "mobilenet_v2"])
def test_every_node_has_the_runtimes_name_and_index(program, model, name):
    run = program("loops.describe", model=model(name), builtin=True)
    invoked = select(run.report["ops"], phase="invoke")
    assert {row["node"]: row["name"] for row in invoked} == dict(enumerate(run.result["ops"]))
    assert {row["calls"] for row in invoked} == {1}


def test_nested_subgraphs_stay_apart(loop):
    report = loop("while_growing", builtin=True).report
    assert {row["subgraph"] for row in report["ops"]} == {0, 1, 2}
    assert op(report, "WHILE", subgraph=0)["calls"] == 20
    # The loop runs its body 20 times, and its condition once more.
    assert op(report, "LESS", subgraph=1)["calls"] == 20 * 21
    assert op(report, "CONCATENATION", subgraph=2)["calls"] == 20 * 20
    assert (report["interpreters_created"], len(report["models"])) == (1, 1)


def test_packed_weights_are_under_the_xnnpack_node(loop):
    run = loop("mobilenet_v2", builtin=False)
    # Up to TensorFlow 2.14, init allocates the workspace too.
    assert 13.9e6 < op(run.report, XNNPACK, "init")["bytes_at_peak"] < 21e6
    assert op(run.report, XNNPACK)["calls"] == 20
    assert XNNPACK in run.log


def test_delegate_lists_the_nodes_that_it_replaced(program, model):
    run = program("loops.describe", model=model("mobilenet_v2"))
    nodes = [index for index, name in enumerate(run.result["ops"]) if name != "DELEGATE"]
    delegates = run.report["delegates"]
    assert {run.result["ops"][delegate["node"]] for delegate in delegates} == {"DELEGATE"}
    replaced = [node for delegate in delegates for node in delegate["replaced_nodes"]]
    left = [row["node"] for row in select(run.report["ops"], phase="invoke", kind="op")]
    assert sorted(replaced + left) == nodes


def test_models_stay_apart(program, model):
    invokes = {model("chain", 10): 3, model("chain", 11): 5, model("dynamic_where"): 7}
    report = program("loops.models_in_turn", invokes=invokes, builtin=True).report
    assert {row["path"]: row["invokes"] for row in report["models"]} == invokes
    for index, nodes in enumerate([10, 11, 7]):
        invoked = select(report["ops"], model=index, phase="invoke")
        assert len(invoked) == nodes
        assert total(invoked, "calls") == nodes * report["models"][index]["invokes"]
