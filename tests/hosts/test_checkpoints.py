"""The live file gives exact counts, and the output folder alone gives a recent checkpoint."""

import os
import random
import re
import shutil
import struct
import time

import pytest

from tests.replay.model import Model
from tests.replay.playing import assert_matches, messages, note_keys

MEGABYTE = 1_000_000
NO_TMPFS = {"TFMON_LIVE": "off"}


def invoke(body=""):
    op = f"op_begin MUL 0 0; malloc 1 8; free 1; {body}; op_end"
    return f"subgraph_begin 0 main; {op}; subgraph_end;"


def growing(count, size):
    return "".join(invoke(f"malloc {10 + n} {size}") for n in range(count))


def places_of(content):
    """The offset and size of the latest checkpoint and of the one before, by the manual."""
    return [struct.unpack_from("<QQ", content, 64 + 24 * index) for index in range(2)]


def test_after_a_kill_the_folder_leads_to_exact_counts(play):
    script = growing(40, 1000) + "op_begin ADD 0 1; malloc 2 77"
    result = play(f"{script}; end kill", status=-9)
    assert_matches(result.report, Model(script))
    assert result.report["checkpoint_unix_seconds"] is None
    assert result.build.report(result.live_file) == result.report


@pytest.mark.parametrize("env", [{}, NO_TMPFS], ids=["tmpfs lost", "no tmpfs"])
def test_the_folder_alone_has_the_growth_and_says_how_recent_it_is(play, tfmon, env):
    started = time.time()
    result = play(growing(600, 100_000) + "op_begin ADD 0 1; end kill", status=-9, env=env)
    shutil.rmtree(result.live_folder, ignore_errors=True)
    report = result.report
    assert (report["ended"], report["partial"], report["in_flight"]) == ("killed", False, [])
    assert 0.9 * 60 * MEGABYTE < report["total"]["live_bytes"] <= 60 * MEGABYTE
    assert [f["bytes"] for f in report["findings"] if f["kind"] == "leak_per_invoke"] == [100_000]
    assert started - 1 < report["checkpoint_unix_seconds"] < time.time() + 1
    [note] = [note["text"] for note in report["notes"] if note["key"] == "checkpoint"]
    second = time.mktime(time.strptime(re.search(r"[-\d]+ [:\d]+", note)[0], "%Y-%m-%d %H:%M:%S"))
    assert second - time.timezone == pytest.approx(report["checkpoint_unix_seconds"], abs=1.01)
    assert "No thread was" not in tfmon("report", result.output).stdout
    # Stale figures can break a limit, but cannot keep one.
    check = ("check", result.output, "--allow-unfinished", "--max-peak")
    assert (tfmon(*check, "10MB").returncode, tfmon(*check, "1G").returncode) == (1, 2)


def test_a_checkpoint_holds_the_counts_of_one_moment(play):
    script = growing(30, 1000) + "op_begin ADD 0 1; malloc 2 77; dump 1"
    result = play(f"{script}; malloc 3 99; end kill", status=-9, env=NO_TMPFS)
    assert_matches(result.report, Model(script))


def test_a_checkpoint_has_the_end_of_the_timeline(play, tfmon):
    script = "".join(f"malloc 1 {20_000 + n}; free 1;" for n in range(5000)) + "dump 1; end kill"
    report = play(script, status=-9, env=NO_TMPFS).report
    assert report["events"]["kept"] == 512 and report["events"]["lost"] >= 10_000 - 512


def test_a_torn_checkpoint_gives_the_one_before_or_an_error(play, tfmon, tmp_path):
    """A power loss keeps any of the blocks that were written since the disk was last synced."""
    stages = [growing(20, 500), "malloc 2 3000; op_begin ADD 0 1", "malloc 3 4000; op_end"]
    result = play.start("; dump 1; wait;".join([*stages, "end kill"]), env=NO_TMPFS)
    versions = []
    for _ in stages:
        versions.append(result.capture.read_bytes())
        print(file=result.process.stdin, flush=True)
        result.process.stdout.readline()
    result.wait()
    models = [Model(";".join(stages[: n + 1])) for n in range(3)]
    levels = [20 * 500, 20 * 500 + 3000, 20 * 500 + 7000]
    torn, choice, seen = tmp_path / "torn.tfmon", random.Random(1), set()
    for trial in range(30):
        # Mostly the newest, so that some checkpoints are whole.
        weights = [1, 2, 40] if trial % 2 else [0, 40, 2]
        blocks = [
            choice.choices(versions, weights)[0][start : start + 4096].ljust(4096, b"\0")
            for start in range(0, len(versions[-1]), 4096)
        ]
        if trial % 3 == 0:
            blocks[0] = versions[-1][:4096]
        torn.write_bytes(b"".join(blocks))
        if (answer := tfmon("report", torn)).returncode != 0:
            assert "no whole checkpoint" in answer.stderr
            continue
        report = result.build.report(torn)
        stage = levels.index(report["total"]["live_bytes"])
        assert_matches(report, models[stage])
        seen.add(stage)
    assert {1, 2} <= seen

    offset, size = places_of(versions[-1])[0]
    torn.write_bytes(
        versions[-1][: offset + size - 8] + b"damaged!" + versions[-1][offset + size :]
    )
    assert_matches(result.build.report(torn), models[1])
    torn.write_bytes(versions[-1][:100] + b"damaged!" + versions[-1][108:])
    assert "damaged" in tfmon("report", torn).stderr


@pytest.mark.parametrize("harm", ["truncate", "halve", "remove", "remove live file"])
@pytest.mark.parametrize("ending", ["exit", "kill"])
def test_harm_to_the_files_of_a_running_process(play, harm, ending):
    before, after = growing(20, 10) + "dump 1", invoke("malloc 2 50")
    result = play.start(
        f"{before}; wait; pass_seconds 2; {after}; end {ending}", env={"TFMON_LOG_LEVEL": "warn"}
    )
    for path in [result.live_file] if harm == "remove live file" else [*result.output.iterdir()]:
        if harm.startswith("remove"):
            path.unlink()
        else:
            os.truncate(path, 0 if harm == "truncate" else path.stat().st_size // 2)
    assert result.wait(stdin="\n").status == (-9 if ending == "kill" else 0)
    assert_matches(result.report, Model(f"{before}; {after}"))
    assert "checkpoint" not in note_keys(result.report) and not messages(result)


@pytest.mark.parametrize("ending", ["exit", "_exit"])
def test_an_end_of_its_own_leaves_nothing_on_the_tmpfs(play, ending):
    many = "".join(f"op_begin ADD 0 {n}; malloc 1 8; free 1; op_end;" for n in range(2000))
    children = f"fork fork; end {ending}; parent; fork fork; {invoke()} end {ending}; parent"
    result = play(f"{many} {invoke()} interpreter_end; {children}; end {ending}")
    assert len(result.captures) == 2 and not list(result.live_folder.iterdir())


def test_a_fork_in_the_middle_of_a_checkpoint(play):
    many = "".join(f"op_begin ADD 0 {n}; malloc 1 8; free 1; op_end;" for n in range(10_000))
    before, own = many + invoke() * 3, invoke("malloc 2 5")
    result = play(
        f"{before} fork fork; {own} end _exit; parent; {invoke() * 60} end kill", status=-9
    )
    [child] = set(result.captures) - {result.capture}
    assert_matches(result.build.report(child), Model(before + own))
    result.live_file.unlink()
    assert result.report["pid"] == result.pid and result.report["invokes"] >= 1


def test_growth_inside_one_invoke_reaches_the_folder(play):
    blocks = "".join(f"malloc {10 + n} {MEGABYTE};" for n in range(400))
    script = f"subgraph_begin 0 main; op_begin MUL 0 0; {blocks} end kill"
    assert play(script, status=-9, env=NO_TMPFS).report["total"]["live_bytes"] > 250 * MEGABYTE


def test_the_next_start_saves_what_a_kill_has_left(play):
    script, env = growing(30, 1000), {"TFMON_OUTPUT": "results"}
    killed = [play(f"{script}; malloc 2 {n}; end kill", status=-9, env=env) for n in range(1, 6)]
    assert list(killed[0].live_folder.iterdir()) == [killed[-1].live_file]
    for number, result in enumerate(killed, 1):
        assert_matches(result.report, Model(f"{script}; malloc 2 {number}"))


def test_kills_in_many_folders_leave_few_live_files(run, play):
    env = {"TFMON_LIVE": run.live_folder_for("shared")}
    running = play.start("wait", env=env)
    killed = [play(f"malloc 2 {n}; end kill", status=-9, env=env) for n in range(1, 30)]
    for result in killed[::3]:
        shutil.rmtree(result.output)
    killed += [play(f"malloc 2 {n}; end kill", status=-9, env=env) for n in range(30, 40)]
    assert len(list(env["TFMON_LIVE"].iterdir())) <= 8 and running.live_file.exists()
    for number, result in enumerate(killed, 1):
        assert not result.captures or result.report["total"]["live_bytes"] == number


def test_a_live_file_of_another_process_is_not_believed(play):
    first, second = (play(f"malloc 2 {size}; end kill", status=-9) for size in (5, 7))
    shutil.copyfile(second.live_file, first.live_file)
    assert "checkpoint" in note_keys(first.report) and first.report["pid"] == first.pid


def test_a_folder_that_is_no_tmpfs_is_not_used(run, play, tfmon):
    result = play.start(f"{invoke()} wait", env={"TFMON_LIVE": "/proc"})
    assert "live file" in tfmon("pause", result.pid).stderr
    assert run.build.report(result.capture)["ended"] == "running"
    [warning, _] = messages(result.wait(stdin="\n"))
    assert "Not a tmpfs" in warning
    assert_matches(result.build.report(result.capture), Model(invoke()))


@pytest.mark.native
def test_run_records_a_death_in_a_checkpoint(build, run, play):
    command = play.command(f"{growing(20, 10)} end kill")
    result = run(build.command, "run", "-q", "--live", "off", *command, preload=[], status=-9)
    report = build.report(*result.captures)
    assert report["exit_signal"] == 9 and "checkpoint" in note_keys(report)


def traced(run, play, script, calls):
    trace = run.directory / "trace"
    preload = f"LD_PRELOAD={run.build.library}:{run.build.isolation}"
    strace = ("strace", "-qq", "-y", "-s0", "-e", f"trace={calls}", "-o", trace, "-E", preload)
    result = run(*strace, *play.command(script), preload=[], status=None)
    return result, trace.read_text()


def writes_to(folder, trace):
    """The disk's bytes for each write: whole blocks, and one for the file system's records."""
    found = re.findall(rf"pwrite64\(\d+<{folder}/.* = (\d+)$", trace, re.MULTILINE)
    return [(int(size) + 8191) // 4096 * 4096 for size in found]


@pytest.mark.native
@pytest.mark.parametrize("request_end", ["", "interpreter_end;"], ids=["invokes", "interpreters"])
@pytest.mark.parametrize("nodes", [1, 400])
def test_a_steady_day_writes_under_ten_megabytes(run, play, request_end, nodes):
    ops = "".join(f"op_begin ADD 0 {n}; malloc 1 9000; free 1; op_end;" for n in range(nodes))
    day = f"{invoke()} {request_end} pass_seconds 20;" * (86400 // 20)
    result, trace = traced(run, play, f"{ops} {day} end kill", "pwrite64,fsync,fdatasync,msync")
    assert 2 * MEGABYTE < sum(writes_to(result.output, trace)) < 10 * MEGABYTE
    assert "sync" not in trace


@pytest.mark.native
def test_a_large_checkpoint_is_written_in_steps(run, play):
    ops = "".join(f"op_begin ADD 0 {n}; malloc 1 8; free 1; op_end;" for n in range(10_000))
    script = ops + f"chdir .; {invoke()}" * 120
    result, trace = traced(run, play, f"{script} end kill", "pwrite64,chdir")
    steps = [sum(writes_to(result.output, part)) for part in trace.split("chdir(")[1:]]
    assert sum(steps) > 3 * MEGABYTE and max(steps) < 600_000
    result.live_folder.joinpath(*os.listdir(result.live_folder)).unlink()
    report = result.build.report(*result.captures)
    assert len(report["ops"]) == 10_001 and not report["partial"]


@pytest.mark.native
def test_quick_invokes_are_done_with_their_checkpoints_early(run, play):
    """However little time they have taken, so that a disk which freezes later stops none."""
    script = f"{invoke() * 150} chdir .; pass_seconds 2; {invoke() * 500} end kill"
    result, trace = traced(run, play, script, "pwrite64,chdir")
    assert not writes_to(result.output, trace.partition("chdir(")[2])
    os.unlink(*result.live_folder.iterdir())
    assert result.build.report(*result.captures)["invokes"] >= 128


@pytest.mark.native
def test_of_the_first_ends_of_one_model_only_the_first_writes_a_log(run, play):
    end = f"{invoke()} interpreter_end;"
    _, trace = traced(run, play, f"{end * 6} chdir .; pass_seconds 6; {end} end kill", "%file")
    assert [len(re.findall(r"rename.*\.log", part)) for part in trace.split("chdir(")] == [1, 1]
