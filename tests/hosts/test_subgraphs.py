"""Finding subgraphs by their allocations, in a program that has a scripted runtime linked in."""

import pytest

from tests.replay.playing import note_keys
from tests.runtime.reports import one, op, select

INVOKES = 50


@pytest.fixture
def case(run, build):
    def run_case(name, **options):
        result = run(build.file("tests/hosts/scripted_runtime"), name, **options)
        assert result.stdout == "done\n"
        return result

    return run_case


def assert_leaky(report, name, init_bytes=1000):
    phases = ["init", "prepare", "invoke"]
    assert [op(report, name, phase)["calls"] for phase in phases] == [1, 1, INVOKES]
    allocated = [op(report, name, phase)["allocated_bytes"] for phase in phases]
    assert allocated == [init_bytes, 2000, INVOKES * 4096]


@pytest.mark.parametrize("name", ["plain", "look_alikes_beside_runtime"])
def test_every_phase_is_exact(case, name):
    report = case(name).report
    assert_leaky(report, "Probe")
    assert (report["attached"], report["invokes"]) == ("kernels", INVOKES)
    assert (report["interpreters_created"], report["interpreters_ended"]) == (1, 1)
    assert note_keys(report) - {"arena_unseen"} == {"runtime_in_program"}


@pytest.mark.parametrize("name", ["look_alikes", "changing_look_alike"])
def test_look_alikes_are_left_alone(case, name):
    report = case(name).report
    assert (report["attached"], report["ops"], report["runtime_path"]) == ("none", [], "")
    assert note_keys(report) == {"no_runtime"}


def test_delegates_own_their_prepare_and_need_not_ask_for_the_plan(case):
    report = case("delegates").report
    assert_leaky(report, "Asking", init_bytes=70_000 + 1000)
    assert_leaky(report, "Blind")
    for name in ["Asking", "Blind"]:
        assert one(report["delegates"], name=name)["replaced_nodes"] == [0, 1, 2]


def test_a_delegates_thread_is_its_own(case):
    assert op(case("delegates_thread").report, "Pool")["allocated_bytes"] == INVOKES * 6000


def test_a_thread_that_works_between_invokes_is_the_applications(case):
    report = case("applications_thread").report
    assert op(report, "Pool")["allocated_bytes"] == INVOKES * 8
    assert one(report["owners"], kind="application")["live_bytes"] >= INVOKES * 6000


@pytest.mark.parametrize("scheduler", ["allocates", "is_quiet", "changes_thread"])
def test_ops_that_yield_are_counted_once(case, scheduler):
    report = case(f"scheduler_{scheduler}").report
    assert report["invokes"] == op(report, "Probe")["calls"] == 2 * INVOKES
    assert one(report["owners"], kind="subgraph")["calls"] == 2 * INVOKES
    assert "ops_yield" in note_keys(report)


def test_ops_without_invokes_are_explained(case):
    assert "No invokes" in case("never_invoked").first_screen


def test_a_subgraph_that_is_not_listed_is_left_alone(case):
    report = case("unlisted").report
    assert select(report["ops"], name="Unlisted") == [] and report["invokes"] == INVOKES
    assert note_keys(report) >= {"unknown_layout", "subgraph_unlisted"}


def test_runtimes_past_the_limit_are_left_alone(case):
    report = case("many_runtimes").report
    assert report["invokes"] == 32 * INVOKES and "too_many_runtimes" in note_keys(report)


def test_only_hooks_leaves_a_stock_runtime_alone(case):
    report = case("plain", env={"TFMON_ATTACH": "hooks"}).report
    assert (report["ops"], note_keys(report)) == ([], {"hooks_only"})
