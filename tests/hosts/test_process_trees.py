"""Children have captures of their own, or none, and never touch another's."""

import pytest

from tests.replay.model import Model
from tests.replay.playing import assert_matches, messages

BEFORE = "subgraph_begin 0 main; op_begin ADD 0 0; malloc 1 100; malloc 2 90000; malloc 3 30"
HELPER = "free 1; free 2;" + "malloc 4 16; free 4; malloc 4 70000; free 4;" * 50
WORKER = f"{HELPER} op_end; op_begin MUL 0 1; malloc 4 4000; op_end; subgraph_end"
AFTER = "free 3; malloc 5 7; op_end; subgraph_end"


def fork(play, how, child, ending="exit"):
    """Checks the parent, and gives the children's reports."""
    result = play(f"{BEFORE}; fork {how}; {child}; end {ending}; parent; {AFTER}")
    assert_matches(result.report, Model(f"{BEFORE}; {AFTER}"))
    assert "MUL" not in result.log
    return result, [result.build.report(c) for c in result.captures if c != result.capture]


@pytest.mark.parametrize("ending", ["exit", "_exit"])
def test_a_child_that_runs_ops_continues_its_parents_counts(play, ending):
    parent, [child] = fork(play, "fork", WORKER, ending)
    assert child["forked_from"] == parent.pid != child["pid"]
    assert_matches(child, Model(f"{BEFORE}; {WORKER}"))


# qemu-user ignores MADV_WIPEONFORK, by which such a child finds out that it is one.
WITHOUT_HANDLERS = [pytest.param(how, marks=pytest.mark.native) for how in ("_Fork", "raw")]


@pytest.mark.parametrize("how", ["fork", *WITHOUT_HANDLERS])
def test_a_helper_leaves_nothing(play, how):
    parent, _ = fork(play, how, HELPER)
    assert sorted(parent.output.iterdir()) == [parent.capture.with_suffix(".log"), parent.capture]
    assert len(messages(parent)) == len(messages(play(f"{BEFORE}; {AFTER}")))


@pytest.mark.parametrize("how", WITHOUT_HANDLERS)
def test_a_fork_without_handlers_spares_the_parents_capture(play, how):
    _, children = fork(play, how, WORKER)
    for child in children:
        assert_matches(child, Model(f"{BEFORE}; {WORKER}"))


def test_a_child_does_not_see_what_its_parent_does_later(run, play):
    """Through the grandchild of a helper, which has no capture to hand down."""
    parent, [child] = fork(play, "fork", f"malloc 9 9; fork fork; {WORKER}; end exit; parent")
    assert child["pid"] != parent.pid
    assert_matches(child, Model(f"{BEFORE}; malloc 9 9; {WORKER}"))


def test_the_parents_other_threads_are_not_in_flight_in_the_child(play, build):
    before = "thread 1; op_begin ADD 0 0; malloc 1 10; thread 0"
    work = "op_begin MUL 0 1; free 1"
    result = play(f"{before}; fork fork; {work}; end _exit; parent")
    [child] = [build.report(c) for c in result.captures if c != result.capture]
    assert [(t["name"], t["thread"]) for t in child["in_flight"]] == [("MUL", child["pid"])]
    assert_matches(child, Model(f"{before}; {work}"))


def test_a_child_that_outlives_its_parent_does_not_keep_it_running(play, build):
    result = play.start(f"{BEFORE}; fork fork; wait; end _exit; parent")
    result.process.kill()
    result.process.wait()
    assert build.report(result.capture)["ended"] == "killed"
    result.wait(stdin="\n")


@pytest.mark.native
def test_of_a_shells_children_only_those_that_run_ops_write(run, play):
    helper, worker = (" ".join(map(str, play.command(s))) for s in ("malloc 1 5", BEFORE))
    shell = run("bash", "-c", f"{helper}; {worker}; exit 0")
    [child] = [run.build.report(c) for c in shell.captures if c != shell.capture]
    assert_matches(child, Model(BEFORE))


@pytest.mark.native
@pytest.mark.parametrize("suffix", ["tfmon", "log"])
def test_a_reused_pid_overwrites_nothing(run, play, library, suffix):
    plant = f"echo earlier | tee player.$$.{suffix} player.$$-2.{suffix} > /dev/null"
    result = run(
        *("sh", "-c", f'{plant}; LD_PRELOAD={library} exec "$@"', "sh", *play.command(BEFORE)),
        preload=[],
        env={"TFMON_OUTPUT": None},
    )
    stem = f"{run.directory}/player.{result.pid}"
    for taken in ("", "-2"):
        assert (run.directory / f"{stem}{taken}.{suffix}").read_text() == "earlier\n"
    assert_matches(run.build.report(f"{stem}-3.tfmon"), Model(BEFORE))
    assert "ADD_0" in (run.directory / f"{stem}-3.log").read_text()


@pytest.mark.parametrize("output", [None, "relative/folder"])
def test_results_stay_where_they_started_after_chdir(run, play, output):
    (run.directory / "elsewhere").mkdir()
    script = f"chdir elsewhere; {BEFORE}; fork fork; {WORKER}; end exit; parent"
    result = play(script, env={"TFMON_OUTPUT": output})
    assert len(result.captures) == len(list(result.output.glob("*.log"))) == 2
    assert not list((run.directory / "elsewhere").iterdir())


@pytest.mark.native
@pytest.mark.parametrize("how", ["fork", "exec"])
def test_no_count_is_lost_while_a_childs_capture_moves_into_its_file(run, how):
    result = run(run.build.file("tests/hosts/capture_move"), how, 24)
    beyond_the_threads = []
    for line in result.stdout.splitlines():
        pid, blocks = map(int, line.split())
        report = run.build.report(result.output / f"capture_move.{pid}.tfmon")
        assert not report["partial"]
        total = report["total"]
        beyond_the_threads.append((total["allocations"] - blocks, total["frees"] - blocks))
    control, *moved = beyond_the_threads
    assert moved == [control] * 24


# The run of another process, which makes this one a descendant.
DESCENDANT = {"TFMON_RUN": "1.1"}


@pytest.mark.native
@pytest.mark.parametrize(
    ("blocks", "event"),
    [(0, "none"), (20, "none"), (500, "none")]
    + [(20, event) for event in ("large", "aligned", "mapping", "library", "thread", "fork")],
)
def test_a_descendant_that_puts_its_tables_off_counts_as_a_root_does(run, blocks, event):
    command = (run.build.file("tests/hosts/early_calls"), blocks, event)
    root, descendant = run(*command), run(*command, env=DESCENDANT)
    assert descendant.stderr == ""
    for key in ("total", "owners", "command_line"):
        assert descendant.report[key] == root.report[key]
    assert descendant.report["footprint_bytes"] == pytest.approx(40e6, rel=0.05)
