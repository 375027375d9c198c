"""When tfmon cannot do its job it says so once, and the host runs on."""

import os
import re
import resource
import shutil
import stat
import sys
from pathlib import Path

import pytest

from tests.replay.model import Model
from tests.replay.playing import assert_matches, messages, note_keys
from tests.replay.script import load_recording
from tests.support import INFER

pytestmark = pytest.mark.native

SCRIPT = load_recording("dynamic_where") + "; malloc 9999 5000; figures"
WARNINGS = {"TFMON_LOG_LEVEL": "warn"}


def limit(kind, value):
    return lambda: resource.setrlimit(kind, (value, value))


def assert_ran_on(result, script=SCRIPT):
    assert result.stdout.splitlines() == Model(script).printed


def only_message(result):
    [message] = result.stderr.splitlines()
    assert message.startswith("tfmon: ")
    return message


def play_with_fault(run, play, fault):
    result = run(
        run.build.file("tests/hosts/with_fault"), fault, *play.command(SCRIPT), env=WARNINGS
    )
    assert_ran_on(result)
    return result


def test_an_output_directory_that_cannot_exist(run, play):
    (run.directory / "file").touch()
    result = play(f"{SCRIPT}; dump 0", env=WARNINGS | {"TFMON_OUTPUT": "file/folder"})
    assert_ran_on(result)
    assert "file/folder" in only_message(result) and "Not a directory" in result.stderr


@pytest.mark.parametrize(
    ("fault", "cause"), [("read_only", "Read-only file system"), ("disk_full", "No space left")]
)
def test_nothing_can_be_written(run, play, fault, cause):
    result = play_with_fault(run, play, fault)
    assert cause in only_message(result)
    assert not list(result.output.glob("*"))


def test_without_shared_mappings_results_are_written_at_exit(run, play):
    result = play_with_fault(run, play, "no_shared_mappings")
    assert "kill" in only_message(result)
    assert_matches(result.report, Model(SCRIPT))
    assert "UNIQUE_6" in result.log


@pytest.mark.parametrize("fault", ["no_fallocate", "no_locks"])
def test_a_plain_file_system_is_enough(run, play, fault):
    assert_matches(play_with_fault(run, play, fault).report, Model(SCRIPT))


@pytest.mark.parametrize("size", [0, 2000, 100_000, 2_000_000])
def test_a_file_size_limit(play, tfmon, size):
    script = "".join(f"op_begin ADD 0 {n}; malloc {n} 8; op_end;" for n in range(1, 10000))
    script += "figures"
    env = WARNINGS | {"TFMON_BUFFER_EVENTS": 0}
    result = play(script, env=env, preexec_fn=limit(resource.RLIMIT_FSIZE, size))
    assert_ran_on(result, script)
    assert re.search("File too large|could not grow", only_message(result))
    for capture in result.captures:
        report = result.build.report(capture)
        # A sealed capture is far smaller than a live file, so the limit may let it through.
        if "checkpoint" not in note_keys(report):
            assert_matches(report, Model(script))


def test_no_descriptor_is_left(play):
    result = play(SCRIPT, env=WARNINGS, preexec_fn=limit(resource.RLIMIT_NOFILE, 4))
    assert_ran_on(result)
    assert len(messages(result)) <= 1


def without_mimalloc(run):
    for name in ("libmimalloc.so", "libmimalloc.so.2", "libmimalloc.so.3"):
        (run.directory / name).touch()
    return WARNINGS | {"LD_LIBRARY_PATH": run.directory}


def test_no_mimalloc_for_the_host(run, play):
    result = play(SCRIPT, env=without_mimalloc(run) | {"TFMON_ALLOCATOR": "mimalloc"})
    assert "mimalloc" in only_message(result)
    assert_matches(result.report, Model(SCRIPT))
    assert "UNIQUE_6" in result.log


def test_mimalloc_is_needed_only_by_its_setting(run, model):
    result = run(*INFER, model("dynamic_where"), "--builtin", env=without_mimalloc(run))
    assert messages(result) == []
    assert "UNIQUE_6" in result.log


@pytest.mark.parametrize("allocator", ["system", "mimalloc"])
def test_a_program_that_locks_its_memory_grows_little(run, allocator):
    """mlockall makes every accessible mapping resident. Calling it would take a privilege."""
    program = """if True:
        import ai_edge_litert.interpreter
        regions = [line.split() for line in open("/proc/self/maps")]
        ranges = [region[0].split("-") for region in regions if region[1][:3] != "---"]
        print(sum(int(end, 16) - int(begin, 16) for begin, end in ranges))"""
    env = {"TFMON_ALLOCATOR": allocator, "OPENBLAS_NUM_THREADS": 1}
    bare, monitored = (
        int(run(sys.executable, "-c", program, env=env, preload=preload).stdout)
        for preload in ([], None)
    )
    assert 0 < monitored - bare < 64_000_000


@pytest.mark.parametrize("mebibytes", [38, 42, 50, 60, 64, 80, 120])
def test_an_address_space_limit(play, mebibytes):
    """The player alone takes 28 MiB."""
    result = play(SCRIPT, env=WARNINGS, preexec_fn=limit(resource.RLIMIT_AS, mebibytes << 20))
    assert len(messages(result)) <= 2
    if result.captures and result.report["counts_are_whole"]:
        assert_matches(result.report, Model(SCRIPT))
    else:
        assert messages(result)


@pytest.mark.parametrize("mebibytes", [1, 2, 3, 5, 8])
def test_its_own_heap_runs_out_while_the_capture_can_grow(play, mebibytes):
    """A limit on data leaves shared mappings alone."""
    result = play.start("wait;" + "".join(f"op_begin OP{n} 0 {n}; op_end;" for n in range(150_000)))
    status = Path(f"/proc/{result.pid}/status").read_text()
    most = int(re.search(r"VmData:\s*(\d+)", status)[1]) * 1024 + (mebibytes << 20)
    resource.prlimit(result.pid, resource.RLIMIT_DATA, (most, most))
    assert result.wait(stdin="\n").status == 0, result.stderr
    assert "tables_full" in note_keys(result.report)


def test_a_closed_pipe_on_stderr_does_not_kill_the_host(play):
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "w") as stderr:
        assert_ran_on(play(SCRIPT, stderr=stderr, env={"TFMON_FORMAT": "wrong"}))


def test_the_output_directory_vanishes(play):
    script = "wait;" + "".join(f"op_begin ADD 0 {n}; malloc {n} 8; op_end;" for n in range(1, 5000))
    result = play.start(f"{script} figures", env=WARNINGS)
    shutil.rmtree(result.output)
    assert result.wait(stdin="\n").status == 0
    assert_ran_on(result, f"{script} figures")
    assert len(messages(result)) <= 2


def test_files_are_private_whatever_the_umask(play):
    result = play(SCRIPT, env={"TFMON_FORMAT": "table,csv,json"}, umask=0)
    assert [stat.S_IMODE(path.lstat().st_mode) for path in result.output.iterdir()] == [0o600] * 4


@pytest.mark.parametrize("suffix", [".tfmon", ".log"])
def test_a_symlink_put_in_a_files_place_is_not_followed(run, play, suffix):
    growth = "".join(f"op_begin ADD 0 {n}; op_end;" for n in range(5000))
    result = play.start(f"wait; {growth}")
    target = run.directory / "target"
    target.write_text("mine")
    path = result.capture.with_suffix(suffix)
    path.unlink(missing_ok=True)
    path.symlink_to(target)
    assert result.wait(stdin="\n").status == 0
    assert target.read_text() == "mine"


def test_a_symlink_that_waits_under_the_captures_name_is_not_followed(run, play):
    def plant():
        os.symlink("target", run.directory / f"player.{os.getpid()}.tfmon")

    result = play(SCRIPT, env={"TFMON_OUTPUT": None}, preexec_fn=plant)
    assert not (run.directory / "target").exists()
    assert_matches(run.build.report(run.directory / f"player.{result.pid}-2.tfmon"), Model(SCRIPT))


def test_secure_execution_ignores_the_settings(run):
    program = shutil.copy(run.build.file("tests/hosts/secure"), run.directory)
    env = {"TFMON_OUTPUT": "chosen", "TFMON_FORMAT": "json", "TFMON_STACKS": "wrong"}
    ordinary = run(program, preload=[], env=env)
    assert ordinary.stdout == "0\n" and "TFMON_STACKS" in ordinary.stderr
    shutil.rmtree(ordinary.output)

    other_groups = [1] if os.geteuid() == 0 else sorted(set(os.getgroups()) - {os.getgid()})
    assert other_groups, "a set-group-ID program needs root or a second group"
    os.chown(program, -1, other_groups[0])
    os.chmod(program, 0o2750)
    secure = run(program, preload=[], env=env)
    assert secure.stdout == "1\n" and "TFMON_STACKS" not in secure.stderr
    assert not secure.output.exists() and not list(run.directory.glob("*.json"))
