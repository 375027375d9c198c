"""Finished captures are small, helpers leave nothing, and the disk keeps its reserve."""

import gzip
import os
import shlex
import sys

import pytest

from tests.cli.tools import ONE_THREAD, WHERE
from tests.fuzz import directory
from tests.replay.model import Model
from tests.replay.playing import assert_matches, messages
from tests.service.tools import (
    AS_NOBODY,
    INVOKES,
    LEAKED,
    NOBODY,
    disk_bytes,
    leaking,
    leaks_of,
    many_ops,
)
from tests.support import INFER, ROOT

SHORT = 100_000


@pytest.mark.parametrize("name", ["dynamic_where", "tiny_ops", "mobilenet_v2"])
def test_a_short_run_of_a_real_model(run, model, name):
    result = run(*INFER, model(name), "--builtin", "--invokes=5", env=ONE_THREAD)
    assert result.report["invokes"] == 5 and not result.report["partial"]
    assert disk_bytes([result.capture]) < SHORT


@pytest.mark.parametrize("ending", ["exit", "_exit", "exec"])
def test_any_ending_of_its_own(play, ending):
    result = play(f"{leaking()} end {ending} {play.write('') if ending == 'exec' else ''}")
    assert leaks_of(result.report) == [LEAKED] and disk_bytes([result.capture]) < SHORT


def test_a_failed_exec_ends_nothing(run):
    program = f"""if True:
        import os
        from tests.models import infer
        interpreter = infer.load({str(WHERE)!r})
        for path in ("/no/such/program", "/dev/null"):
            try:
                os.execv(path, ["program"])
            except OSError as error:
                print(error.errno, flush=True)
            infer.run(interpreter, 2)
        os.kill(os.getpid(), 9)"""
    result = run(sys.executable, "-c", program, env=ONE_THREAD, status=-9)
    assert result.stdout.split() == ["2", "13"]
    assert (result.report["ended"], result.report["invokes"]) == ("killed", 4)


def test_run_compacts_a_killed_program(launch, play):
    script = f"{many_ops(700)} op_begin MUL 0 0; malloc 2 40"
    result = launch("-q", "--", *play.command(f"{script}; end kill"), status=-9)
    [capture] = result.captures
    report = result.build.report(capture)
    assert_matches(report, Model(script))
    assert (report["ended"], report["exit_signal"], report["partial"]) == ("killed", 9, False)
    assert [thread["name"] for thread in report["in_flight"]] == ["MUL"]
    assert disk_bytes([capture]) < SHORT


def test_a_capture_is_packed_as_the_manual_says(play, tmp_path):
    result = play(many_ops(700))
    process, packed = directory.read(result.capture.read_bytes())
    plain = directory.unpacked(packed.data)
    assert plain == directory.seal(directory.read(plain)) and len(plain) > SHORT
    assert directory.read(plain)[0].data == process.data
    (tmp_path / "plain.tfmon").write_bytes(plain)
    assert result.build.report(tmp_path / "plain.tfmon") == result.report


def test_damage_to_a_packed_capture_is_noticed(play, tfmon, tmp_path):
    content = play(many_ops(700)).capture.read_bytes()
    for place in range(70, len(content), len(content) // 40):
        flipped = content[:place] + bytes([content[place] ^ 0x90]) + content[place + 1 :]
        for damaged in (flipped, content[:place]):
            (tmp_path / "damaged.tfmon").write_bytes(damaged)
            assert tfmon("check", tmp_path / "damaged.tfmon", "--max-peak", "1G").returncode == 2


# Each helper starts once its parent has gone, and the test ends when the last has closed stdout.
AFTER_PARENT = "while [ -e /proc/$$ ] && ! grep -qs ') Z' /proc/$$/stat; do :; done"


@pytest.mark.parametrize("helper", ["true", "setsid true", "nohup env true"])
@pytest.mark.parametrize("is_in_container", [False, True])
def test_a_background_helper_leaves_nothing(run, library, helper, is_in_container):
    command = ["env", f"LD_PRELOAD={library}", "sh", "-c", f"({AFTER_PARENT}; exec env {helper}) &"]
    if is_in_container:
        container = ["unshare", "--pid", "--fork", "--mount-proc", "setsid"]
        command = [*container, "sh", "-c", f"{shlex.join(command)} | cat"]
    result = run(*command, preload=[])
    assert [path.name.split(".")[0] for path in result.captures] == ["sh"]


@pytest.mark.parametrize(
    "start",
    [
        "os.posix_spawnp('sh', ['sh', '-c', command], os.environ)",
        "os.system(f'({command}) &')",
        "ctypes.CDLL(None).popen(command.encode(), b'w')",
        "subprocess.Popen(command, shell=True, env={'LD_PRELOAD': os.environ['LD_PRELOAD']})",
    ],
)
def test_a_helper_that_outlives_its_parent_leaves_nothing(run, start):
    program = f"""if True:
        import ctypes, os, subprocess
        command = {AFTER_PARENT!r}.replace("$$", str(os.getpid())) + "; exec env true"
        {start}"""
    result = run(sys.executable, "-c", program)
    assert list(run.directory.rglob("*.tfmon")) == [result.capture]


def test_a_helper_that_was_not_told_of_the_run_goes_by_its_parent(run, library):
    """A static program stands in for Go's own system call, which no wrapper sees."""
    untold = [run.build.file("tests/hosts/with_fault"), "none", "/usr/bin/env"]
    command = [*untold, f"LD_PRELOAD={library}", "/bin/true"]
    result = run("sh", "-c", f"LD_PRELOAD= {shlex.join(map(str, command))}; :")
    assert result.captures == [result.capture]


def test_the_program_sees_the_environment_that_it_was_given(run, library):
    def variables(*command, preload=None):
        lines = run(*command, preload=preload, env={"TFMON_OUTPUT": "out"}).stdout.splitlines()
        return {line for line in lines if not line.startswith("LD_PRELOAD=")}

    assert variables("env") == variables("env", preload=[])
    without = ("env", "-u", "LD_PRELOAD", "env")
    assert variables(*without) == variables(*without, preload=[])
    [added] = variables("env", "env") - variables("env", "env", preload=[])
    assert added.startswith("TFMON_RUN=")


def test_a_helper_that_changes_its_user_leaves_nothing(run, library, public):
    preload = [public / library.name]
    spawn = f"import subprocess; [subprocess.run('true', user={NOBODY}) for _ in 'abc']"
    for command in ((sys.executable, "-c", spawn), ("sh", "-c", f"{' '.join(AS_NOBODY)} true; :")):
        result = run(*command, preload=preload)
        assert result.captures == [result.capture]


def free_bytes(path):
    disk = os.statvfs(path)
    return disk.f_bavail * disk.f_frsize


def test_a_restart_loop_stops_at_the_reserve(run, play, library, mounted):
    size = 4 << 20
    place, seen, enter = mounted("tmpfs", f"size={size}")
    one = shlex.join(map(str, ["env", f"LD_PRELOAD={library}", *play.command(leaking())]))
    loop = f"for n in $(seq 120); do {one} || exit; done"
    result = run(*enter, "sh", "-c", loop, preload=[], env={"TFMON_OUTPUT": place})
    assert size / 10 <= free_bytes(seen) < size / 10 + SHORT
    assert "reserve" in result.stderr and result.stderr.endswith("not saved\n")
    assert not list(seen.glob("*.tmp"))


def test_the_reserve_of_inodes(run, library, mounted):
    place, seen, enter = mounted("tmpfs", "size=100m,nr_inodes=50")
    loop = f"for n in $(seq 40); do LD_PRELOAD={library} /bin/true; done"
    run(*enter, "sh", "-c", loop, preload=[], env={"TFMON_OUTPUT": place})
    assert os.statvfs(seen).f_ffree == 5


def test_growing_checkpoints_stop_at_the_reserve(run, play, library, mounted):
    size = 3 << 20
    place, seen, enter = mounted("tmpfs", f"size={size}")
    script = f"{many_ops(20000)} dump 1; wait"
    command = ("env", f"LD_PRELOAD={library}", *play.command(script))
    env = {"TFMON_OUTPUT": place, "TFMON_FORMAT": "none"}
    result = run.start(*enter, *command, preload=[], env=env)
    assert result.process.stdout.readline() == "\n"
    assert free_bytes(seen) >= size / 10
    [capture] = seen.glob("*.tfmon")
    assert_matches(run.build.report(capture), Model(script))
    assert result.wait(stdin="\n").status == 0 and free_bytes(seen) >= size / 10


@pytest.mark.parametrize("steps", ["chroot wait serve", "fork chroot wait serve"])
def test_a_disk_that_fills_under_a_jailed_process_does_not_kill_it(
    run, library, model, mounted, steps
):
    place, seen, enter = mounted("tmpfs", "size=8m")
    daemon = (sys.executable, ROOT / "tests/service/daemon.py", model("chain", 1200))
    command = ("env", "-C", run.directory, f"LD_PRELOAD={library}", *daemon, *steps.split())
    result = run.start(*enter, *command, preload=[], env=ONE_THREAD | {"TFMON_OUTPUT": place})
    assert result.process.stdout.readline() == "\n"
    (seen / "filler").write_bytes(bytes(free_bytes(seen)))
    assert result.wait(stdin="\n").status == 0
    assert any("; no log" in line or "not saved" in line for line in messages(result))
    assert "cannot write" in result.stderr
    assert INVOKES in [run.build.report(path)["invokes"] for path in seen.glob("*.tfmon")]


def files_of(result):
    return set(result.output.glob(f"player.{result.pid}.*"))


@pytest.fixture
def again(play):
    """Runs the same program into the same folder."""

    def start(ending="end exit", keep=None, how=play, **options):
        env = {"TFMON_OUTPUT": "results", "TFMON_KEEP": keep, "TFMON_FORMAT": "table,csv,json"}
        return how(f"{leaking()} {ending}", env=env, **options)

    return start


def test_keep_removes_the_oldest_first_and_bad_endings_last(again):
    killed = again("end kill", status=-9)
    before = killed.build.report(killed.capture)
    clean = [again() for _ in range(6)]
    assert all(map(files_of, clean))
    # The killed run has no logs, so once compact it takes less than another.
    keep = disk_bytes(files_of(clean[0])) * 4 + 10_000
    clean.append(again(keep=f" {keep / 1000} kB "))
    assert [len(files_of(result)) for result in clean] == [0, 0, 0, 0, 4, 4, 4]
    assert disk_bytes(killed.output.iterdir()) <= keep
    assert killed.build.report(killed.capture) == before

    last = again(keep=0)
    assert set(last.output.iterdir()) == files_of(last) != set()


def test_keep_counts_a_failure_as_a_bad_ending(run):
    def start(status, keep=None):
        env = {"TFMON_OUTPUT": "results", "TFMON_KEEP": keep}
        return run("bash", "-c", f"exit {status}", env=env, status=status)

    failed, _ = start(3), start(0)
    last = start(0, keep=disk_bytes(failed.output.iterdir()) + 10_000)
    assert set(last.captures) == {failed.capture, last.capture}


def test_keep_bounds_a_crash_loop(again, launch, play):
    for _ in range(12):
        last = again("end kill", keep="200K", status=-9)
    older = set(last.captures) - {last.capture}
    assert 2 < len(older) < 11 and disk_bytes(older) <= 200 << 10
    launch("-qo", last.output, "--keep", "100 KiB", *play.command("end kill"), status=-9)
    assert last.capture.exists() and disk_bytes(last.captures) <= 100 << 10


def test_keep_touches_nothing_else(run, play, again):
    running, old, annotated = again("wait", how=play.start), again(), again()
    folder, content = old.output, old.capture.read_bytes()
    other = run("true", env={"TFMON_OUTPUT": folder})
    mine = {
        "baseline.tfmon": content,
        "player.1.tfmon": content,
        "player.2.tfmon": b"not a capture" * 999,
        "player.3.log": b"tfmon: no capture is beside this",
        f"player.{old.pid}.html": b"a page",
        f"player.{annotated.pid}.json": b'{"traceEvents": []}',
        f"player.{old.pid}-2.tfmon": content,
    }
    for name, data in mine.items():
        (folder / name).write_bytes(data)
    os.chown(folder / f"player.{old.pid}-2.tfmon", NOBODY, NOBODY)
    (folder / f"player.{old.pid}-3.tfmon").symlink_to("baseline.tfmon")
    os.mkfifo(folder / "player.4.tfmon")
    doomed = {
        folder / f"player.{result.pid}.{suffix}"
        for result in (old, annotated)
        for suffix in ("tfmon", "log", "csv", "json")
    } - {folder / name for name in mine}
    expected = set(folder.iterdir()) - doomed

    last = again(keep=0)
    assert set(folder.iterdir()) == expected | files_of(last) and other.capture.exists()
    assert all((folder / name).read_bytes() == data for name, data in mine.items())
    assert run.build.report(running.capture)["ended"] == "running"


def test_keep_leaves_the_captures_of_format_2(again, tmp_path):
    content = gzip.decompress((ROOT / "tests/fuzz/sample_v2.tfmon.gz").read_bytes())
    old = tmp_path / f"results/player.{int.from_bytes(content[16:20], 'little')}-9.tfmon"
    old.parent.mkdir()
    old.write_bytes(content)
    again(keep=0)
    assert old.read_bytes() == content


@pytest.mark.parametrize("ending", ["_exit", "kill"])
def test_keep_bounds_a_forking_server_at_a_flat_cost(run, library, model, ending):
    """Each child invokes once. The folder comes to hold over a hundred results."""
    keep, children = 8_000_000, 320
    program = f"""if True:
        import os
        from tests.models import infer
        interpreter = infer.load({model("dynamic_where")!r}, builtin=True)
        infer.run(interpreter)
        for _ in range({children}):
            if os.fork() == 0:
                os.access("BEGIN", os.F_OK)
                infer.run(interpreter)
                os.access("END", os.F_OK)
                os._exit(0) if {ending == "_exit"} else os.kill(os.getpid(), 9)
            os.wait()
        os.kill(os.getpid(), 9)"""
    strace = ["strace", "-f", "--seccomp-bpf", "-qq", "-e", "trace=%file,getdents64"]
    strace += ["-o", run.directory / "trace"]
    command = (*strace, "-E", f"LD_PRELOAD={library}", sys.executable, "-c", program)
    env = ONE_THREAD | {"TFMON_KEEP": keep, "PYTHONPATH": ROOT}
    result = run(*command, preload=[], env=env, status=None)
    assert len(result.captures) > 40 and len(list(result.live_folder.iterdir())) <= 9
    # The eight latest children may not have been counted yet.
    assert keep * 0.7 < disk_bytes(result.captures) < keep * 1.2
    parts = (run.directory / "trace").read_text().split('"BEGIN"')[1:]
    assert len(parts) == children
    invokes = [part.partition('"END"')[0] for part in parts]
    assert not any("getdents" in invoke for invoke in invokes)
    assert max(invoke.count("\n") for invoke in invokes) < 50
    # To scan the folder each time would take ten calls for each result.
    last_half = parts[children // 2 :]
    assert sum(part.count("\n") for part in last_half) / len(last_half) < 3 * len(result.captures)


def test_a_pid_that_every_run_has_finds_its_name_in_few_steps(run, library):
    folder = run.directory / "results"
    folder.mkdir()
    for number in ["", *(f"-{n}" for n in range(2, 2001))]:
        (folder / f"true.1{number}.tfmon").touch()
    trace = run.directory / "trace"
    command = ("unshare", "--pid", "--fork", "env", f"LD_PRELOAD={library}", "/bin/true")
    run("strace", "-f", "-o", trace, *command, preload=[], env={"TFMON_OUTPUT": folder})
    assert run.build.report(folder / "true.1-2001.tfmon")["ended"] == "exit"
    assert trace.read_text().count("/true.1") < 100


def test_keep_spares_a_running_capture_on_overlayfs(run, play, library, mounted, tmp_path):
    layers = {name: tmp_path / name for name in ("lowerdir", "upperdir", "workdir")}
    for layer in layers.values():
        layer.mkdir()
    place, seen, enter = mounted("overlay", ",".join(f"{k}={v}" for k, v in layers.items()))

    def start(script):
        env = {"TFMON_OUTPUT": place, "TFMON_KEEP": 0}
        command = ("env", f"LD_PRELOAD={library}", *play.command(script))
        return run.start(*enter, *command, preload=[], env=env)

    running = start("wait")
    assert running.process.stdout.readline() == "\n"
    start("end kill").wait()
    last = start("").wait()
    assert {path.name for path in seen.glob("*.tfmon")} == {
        f"player.{result.pid}.tfmon" for result in (running, last)
    }
