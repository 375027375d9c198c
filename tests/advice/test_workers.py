"""The processes of one run, as a whole."""

import json
import shutil
import sys
from pathlib import Path

import pytest

from tests.advice.hosts import retrain
from tests.runtime.reports import one
from tests.support import ROOT


def workers_of(run):
    [workers] = [report["workers"] for report in run.reports if report["workers"]]
    return workers


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_a_pool_is_one_run_with_every_workers_verdict(launch, tfmon, method):
    run = launch("pool", method=method, kept_bytes=[0, 100_000, 0])
    pids = json.loads(run.stdout)
    parent, *workers = workers_of(run)
    assert (parent["depth"], {worker["depth"] for worker in workers}) == (0, {1})
    assert [one(workers, pid=pid)["leaks"] for pid in pids] == ["none", "found", "none"]
    assert {report["ended"] for report in run.reports} == {"exit"}
    assert "Its 4 processes together need" in run.summary and "Yes. It grows by" in run.summary
    assert f"screen is about python (pid {pids[1]})" in run.summary
    assert f"Pid {pids[1]}: leak_per" in tfmon("report", run.output).stdout

    [log] = run.output.glob(f"*.{parent['pid']}.log")
    assert any(f"pid {pid}, has a capture" in " ".join(log.read_text().split()) for pid in pids)
    check = tfmon("check", run.output, "--no-leaks")
    assert check.returncode == 1 and f"FAIL --no-leaks in pid {pids[1]}" in check.stdout
    assert check.stdout.count("PASS") == 2


def test_separate_runs_are_never_merged(launch, tfmon):
    for _ in range(2):
        run = launch("pool", method="fork", kept_bytes=[0])
    assert sorted(len(report["workers"]) for report in run.reports) == [0, 0, 2, 2]
    assert "leaving out 2 older captures" in tfmon("advise", run.output).stderr
    # As when both were started under a plain preload.
    (run.output / ".tfmon-earlier").unlink()
    for command in (["advise"], ["check", "--no-leaks"]):
        result = tfmon(*command, run.output)
        assert result.returncode == 2 and "of several runs" in result.stderr


@pytest.fixture
def serve(run, model, tfmon):
    """Runs three workers, and gives the report that has them all, with what the program printed."""

    def serve(**options):
        arguments = {"model": model("dense", 32), "count": 3, "is_shared": False} | options
        main = ROOT / "tests/runtime/programs/main.py"
        result = run(sys.executable, main, "remedies.workers", json.dumps(arguments, default=str))
        reports = json.loads(tfmon("report", "--json", result.output).stdout)
        [lead] = [report for report in reports if report["workers"]]
        return lead, json.loads(result.stdout)

    return serve


def sharing_remedies(report):
    return [remedy for remedy in report["remedies"] if remedy["key"] == "share_between_processes"]


@pytest.mark.parametrize("is_shared", [False, True])
def test_the_total_pss_is_the_kernels(serve, is_shared):
    lead, truth = serve(is_shared=is_shared)
    assert lead["total_pss_bytes"] == pytest.approx(truth["pss"], rel=0.1)
    assert [remedy["models"] for remedy in sharing_remedies(lead)] == ([] if is_shared else [[0]])


def test_workers_whose_threads_a_fork_would_lose_are_not_told_to_share(serve):
    assert sharing_remedies(serve(threads=2)[0]) == []


def test_workers_with_different_weights_are_not_told_to_share(serve, model, tmp_path):
    models = [Path(shutil.copy(model("dense", 32), tmp_path / name)) for name in ("one", "two")]
    retrain(models[1])
    assert sharing_remedies(serve(models=models, count=2)[0]) == []


def test_what_a_worker_writes_at_its_exit_is_no_reason_to_stop_sharing(serve):
    lead, _ = serve(is_shared=True, cleans_up=True)
    assert [worker["findings"] for worker in lead["workers"]] == [[]] * 4


def test_what_has_become_private_since_the_fork(launch):
    run = launch("rewriting_parent", block_bytes=100_000_000)
    finding = one(one(run.reports, pid=int(run.stdout))["findings"], kind="unshared_after_fork")
    assert finding["bytes"] == pytest.approx(105e6, rel=0.1)
    assert "spawn" not in finding["advice"] and "gc.freeze()" in finding["advice"]
