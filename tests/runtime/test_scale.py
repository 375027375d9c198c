"""tfmon's memory and its capture stay flat over long runs, and large models are counted in full."""

from tests.runtime.reports import assert_consistent, problems, select, total


def assert_flat(run):
    early, late = run.result
    assert late["capture"] == early["capture"]
    assert late["rss"] - early["rss"] < 1e6
    assert problems(run.report) == set()
    assert_consistent(run.report)


def test_ten_million_op_invokes(program, model):
    run = program("processes.many_invokes", model=model("chain", 400), invokes=25_000)
    assert total(select(run.report["ops"], phase="invoke"), "calls") == 10_000_000
    assert_flat(run)


def test_30000_interpreters(program, model):
    run = program("processes.many_interpreters", model=model("chain", 5), interpreters=30_000)
    assert run.report["interpreters_created"] == run.report["interpreters_ended"] == 30_000
    assert [row["calls"] for row in select(run.report["ops"], phase="invoke")] == [30_000] * 5
    assert_flat(run)


def test_50000_nodes(program, model):
    report = program("loops.loop", model=model("chain", 50_000), invokes=3, builtin=True).report
    invoked = {r["node"]: (r["name"], r["calls"]) for r in select(report["ops"], phase="invoke")}
    assert invoked == {node: ("COS" if node % 2 else "SIN", 3) for node in range(50_000)}
    assert_consistent(report)
