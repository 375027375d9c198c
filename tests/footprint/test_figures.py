"""The footprint and the working set agree with the kernel, and the gates go by them."""

import json
import subprocess
import sys
import time
from pathlib import Path

import pytest

from tests.runtime.reports import one, select

MIB = 1 << 20


def test_the_footprint_is_that_of_the_bare_program(launch, bare):
    arguments = {"size": 16, "objects": 50_000, "array_bytes": 20_000_000}
    report = launch("steady", **arguments).lead
    assert report["footprint_bytes"] == pytest.approx(bare("steady", **arguments), rel=0.03)
    # XNNPACK has packed every weight, so no invoke reads the file.
    assert report["working_set_bytes"] - report["footprint_bytes"] < MIB


def test_a_peak_between_two_readings_counts(launch):
    result = launch("steady", spike_bytes=100_000_000)
    assert result.lead["footprint_bytes"] == pytest.approx(result.result + 100e6, rel=0.03)


def test_builtin_kernels_read_the_model_at_each_invoke(launch):
    report = launch("steady", size=16, builtin=True).lead
    assert report["working_set_bytes"] - report["footprint_bytes"] == pytest.approx(
        16 * MIB, rel=0.01
    )


def test_dropping_pages_reaches_no_budget(launch, tfmon):
    result = launch("steady", size=16)
    remedy = one(result.lead["remedies"], key="drop_model_pages")
    assert remedy["saves_rss_bytes"] > 15 * MIB
    assert remedy["saves_footprint_bytes"] == remedy["saves_working_set_bytes"] == 0
    needed = result.lead["working_set_bytes"]
    for budget, status in [(needed, 0), (needed - 1, 1)]:
        assert tfmon("check", result.output, "--max-working-set", budget).returncode == status
        advice = json.loads(tfmon("advise", result.output, "--json", "--budget", budget).stdout)[
            "budget"
        ]
        assert (advice["reached"] and not advice["keys"]) == (status == 0)
        assert "drop_model_pages" not in advice["keys"]


def test_workers_are_summed_and_a_reached_budget_then_passes(launch, bare, tfmon):
    arguments = {"size": 16, "count": 3, "table_bytes": 30_000_000}
    before = launch("workers", **arguments)
    assert before.lead["run_footprint_bytes"] == pytest.approx(
        bare("workers", **arguments), rel=0.06
    )
    budget = before.lead["run_working_set_bytes"] - 20_000_000
    assert all(report["working_set_bytes"] < budget for report in before.reports)
    assert tfmon("check", before.output, "--max-working-set", budget).returncode == 1
    advice = json.loads(tfmon("advise", before.output, "--json", "--budget", budget).stdout)[
        "budget"
    ]
    assert advice["reached"] and advice["keys"]

    after = launch("workers", loads_first=True, **arguments)
    assert after.lead["run_footprint_bytes"] == pytest.approx(
        bare("workers", loads_first=True, **arguments), rel=0.06
    )
    assert tfmon("check", after.output, "--max-working-set", budget).returncode == 0


def test_a_baseline_sees_objects_and_blames_only_what_changed(launch, tfmon):
    baseline = launch("steady").output
    assert tfmon("check", launch("steady").output, "--baseline", baseline).returncode == 0
    assert (
        tfmon("check", launch("steady", objects=100_000).output, "--baseline", baseline).returncode
        == 1
    )
    check = tfmon("check", launch("steady", array_bytes=20_000_000).output, "--baseline", baseline)
    assert check.returncode == 1
    [culprit] = [line.split() for line in check.stdout.splitlines() if line.endswith(" more")]
    assert culprit[0] == "application:" and float(culprit[1]) == pytest.approx(20, abs=0.2)


@pytest.mark.parametrize("keeps", [True, False], ids=["growing", "level"])
def test_a_worker_without_a_runtime_counts_and_a_short_helper_leaves_nothing(launch, tfmon, keeps):
    result = launch("with_decoder", packets=120, keeps=keeps)
    assert len(result.reports) == 2 and result.result["said"] == ""
    decoder = one(result.lead["workers"], invokes=0)
    assert decoder["footprint_bytes"] == pytest.approx(result.result["decoder"], abs=3e6)
    assert decoder["leaks"] == ("found" if keeps else "none")
    together = result.result["decoder"] + result.result["own"]
    assert result.lead["run_footprint_bytes"] == pytest.approx(together, abs=4e6)
    for limit in (["--no-leaks"], ["--max-rss", "100MB"], ["--max-footprint", "100MB"]):
        assert tfmon("check", result.output, *limit).returncode == int(keeps)


def wait_for(condition):
    while not condition():
        time.sleep(0.02)


def test_a_program_that_cannot_be_preloaded_is_watched_also_if_tfmon_is_killed(run, build, tfmon):
    hold = "import sys; kept = b'x' * 80_000_000; sys.stdin.read()"
    command = ("sh", "-c", 'env -u LD_PRELOAD "$@"; true', "-", sys.executable, "-c", hold)
    result = run.start(build.command, "run", "--library", build.library, "--", *command, preload=[])

    def watched():
        reports = json.loads(tfmon("report", "--json", result.output).stdout or "[]")
        return [r for r in select(reports, sees_malloc=False) if (r["footprint_bytes"] or 0) > 70e6]

    wait_for(watched)
    [report] = watched()
    assert report["ended"] == "running"
    assert [note["key"] for note in report["notes"]] == ["watched_from_outside"]
    result.process.kill()
    result.wait()
    check = tfmon("check", result.output, "--max-footprint", "60MB")
    assert check.returncode == 1 and f"(pid {report['pid']})" in check.stdout


@pytest.mark.privileged
def test_the_kernel_kills_below_the_footprint_and_not_above_it(launch, command_of, cgroup_of):
    arguments = {"size": 16, "array_bytes": 40_000_000}
    report = launch("steady", **arguments).lead
    for limit, status in [
        (0.85 * report["footprint_bytes"], -9),
        (1.15 * report["working_set_bytes"], 0),
    ]:
        enter = f'echo $$ >{cgroup_of(int(limit))}/cgroup.procs; OPENBLAS_NUM_THREADS=1 exec "$@"'
        ran = subprocess.run(
            ["sh", "-c", enter, "-", *command_of("steady", **arguments)],
            capture_output=True,
            check=False,
        )
        assert ran.returncode == status


@pytest.mark.privileged
def test_the_folder_tells_of_a_kill_that_nobody_saw(run, command_of, cgroup_of, tfmon):
    enter = f'echo $$ >{cgroup_of(100 * MIB)}/cgroup.procs; exec "$@"'
    command = command_of("growing", way="pool", invokes=1000, step_bytes=500_000)
    env = {"TEST_SEES_CGROUP": 1, "OPENBLAS_NUM_THREADS": 1}
    result = run("sh", "-c", enter, "-", *command, env=env, status=-9)
    # A container's tmpfs goes with it.
    for live_file in Path(result.live_folder).iterdir():
        live_file.unlink()
    text = " ".join(tfmon("report", result.output).stdout.split())
    assert "It probably ran out of memory" in text and "leak_per_invoke: 500 kB" in text
    assert tfmon("advise", result.output, "--budget", "110MB").returncode == 1
    assert (
        tfmon("check", result.output, "--allow-unfinished", "--max-footprint", "110MB").returncode
        == 2
    )
