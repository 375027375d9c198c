"""No state of the disk, or of the tmpfs, harms a host that runs a real model."""

import os
import select
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.cli.tools import ONE_THREAD, SERVICE
from tests.replay.model import Model
from tests.replay.playing import assert_matches, note_keys
from tests.service.tools import NOBODY, leaking, many_ops

SIZES = {"ext4": 32, "btrfs": 120, "xfs": 300}
FILL = """for size in 1M 4k; do
    dd if=/dev/zero of=filler$size bs=$size oflag=append conv=notrunc; sync -f .
done"""
TROUBLES = {
    "ext4 frozen": "fsfreeze --freeze .",
    "ext4 error": "echo test > /sys/fs/ext4/$(basename $(findmnt -no SOURCE .))/trigger_fs_error",
    "ext4 full": FILL,
    "btrfs full": FILL,
    # The copy shares its blocks with the capture, so a write in place needs new ones.
    "xfs full after a copy": f"cp --reflink=always *.tfmon copy; {FILL}",
    "ext4 truncated": "truncate --size 0 *.*",
}


def answers(service):
    """Whether the service does one request's invokes, within a time that no busy machine needs."""
    print(file=service.process.stdin, flush=True)
    is_ready = select.select([service.process.stdout], [], [], 60)[0]
    return bool(is_ready) and service.process.stdout.readline() == "done\n"


@pytest.mark.parametrize("trouble", TROUBLES)
def test_trouble_with_the_disk(run, library, mounted, tmp_path, trouble):
    kind = trouble.split()[0]
    if f"\t{kind}\n" not in Path("/proc/filesystems").read_text():
        pytest.skip(f"the kernel has no {kind}")
    image = tmp_path / "image"
    image.touch()
    os.truncate(image, SIZES[kind] << 20)
    subprocess.run([f"mkfs.{kind}", "-q", image], check=True, stdout=subprocess.DEVNULL)
    place, seen, enter = mounted(kind, "loop" + ",errors=remount-ro" * (kind == "ext4"), image)

    def in_folder(script):
        command = [*map(str, enter), "sh", "-c", f'cd "$0" || exit; {script}', place]
        return subprocess.run(command, check=False, capture_output=True)

    # A host that grows wants checkpoints, which would wait for a frozen disk.
    leak = 0 if "frozen" in trouble else 200_000
    start = ("env", "-C", run.directory, f"LD_PRELOAD={library}:{run.build.isolation}")
    env = ONE_THREAD | {"TFMON_OUTPUT": place}
    service = run.start(*enter, *start, *SERVICE, leak, preload=[], env=env)
    assert service.process.stdout.readline() == "ready\n"
    assert all(answers(service) for _ in range(10))
    try:
        assert in_folder(f"sync -f .; {TROUBLES[trouble]}").returncode == 0
        assert all(answers(service) for _ in range(10))
        assert run.build.report(service.pid)["invokes"] == 400
    finally:
        in_folder("fsfreeze --unfreeze .")
    assert service.wait().status == 0
    assert run.build.report(*seen.glob("*.tfmon"))["invokes"] == 400
    image.unlink()


def used_bytes(path):
    disk = os.statvfs(path)
    return (disk.f_blocks - disk.f_bfree) * disk.f_frsize


@pytest.fixture
def tmpfs(run, play, library, mounted):
    """`tmpfs(SIZE)` gives a tmpfs, and a function that plays a script with its live file there."""

    def mount(size):
        place, seen, enter = mounted("tmpfs", f"size={size}")

        def start(script, **env):
            command = ("env", f"LD_PRELOAD={library}:{run.build.isolation}", *play.command(script))
            result = run.start(*enter, *command, preload=[], env={"TFMON_LIVE": place, **env})
            result.process.stdout.readline()
            return result

        return seen, start

    return mount


def test_all_processes_together_take_an_eighth(run, tmpfs):
    size = 8 << 20
    seen, start = tmpfs(size)
    script = f"{many_ops(500)} dump 1; wait"
    results = [start(script) for _ in range(10)]
    assert size / 16 < used_bytes(seen) <= size / 8
    reports = [run.build.report(result.capture) for result in results]
    assert {"checkpoint" in note_keys(report) for report in reports} == {True, False}
    for report in reports:
        assert_matches(report, Model(script))
        assert report["ended"] == "running"
    for result in results:
        assert_matches(result.wait(stdin="\n").report, Model(script))
    assert "share" in results[-1].stderr and used_bytes(seen) == 0


def test_the_files_of_the_host_do_not_count_towards_the_share(run, tmpfs):
    seen, start = tmpfs(32 << 20)
    (seen / "frames").write_bytes(bytes(20 << 20))
    result = start(f"{many_ops(2000)} wait")
    assert "checkpoint" not in note_keys(run.build.report(result.capture))


def test_a_tmpfs_that_fills_does_not_kill_the_host(run, tmpfs):
    seen, start = tmpfs(64 << 20)
    script = f"wait; {many_ops(5000)}" + "malloc 2 9000; free 2;" * 5000
    result = start(script)
    disk = os.statvfs(seen)
    (seen / "filler").write_bytes(bytes(disk.f_bavail * disk.f_frsize))
    assert result.wait(stdin="\n").status == 0
    assert_matches(result.report, Model(script))
    assert not result.report["partial"] and result.report["events"]["kept"] == 8192


def test_the_timeline_gives_way_to_the_counts(run, tmpfs):
    _, start = tmpfs(8 << 20)
    script = "malloc 2 9000; free 2;" * 50_000 + many_ops(300)
    result = start(f"{script} wait", TFMON_BUFFER_EVENTS="1M")
    report = run.build.report(result.capture)
    assert_matches(report, Model(script))
    assert "checkpoint" not in note_keys(report) and report["events"]["kept"] == 0
    assert result.wait(stdin="\n").report["events"]["kept"] >= 100_000


def test_any_number_of_kills_leaves_little(run, tmpfs):
    size = 16 << 20
    seen, start = tmpfs(size)
    script = many_ops(1000)
    results = [start(f"{script} end kill").wait() for _ in range(40)]
    assert used_bytes(seen) <= size / 8
    for result in results[::4]:
        assert_matches(result.report, Model(script))


def test_another_users_files_are_neither_read_nor_removed(run, play):
    folder = run.live_folder_for("results")
    env = {"TFMON_OUTPUT": "results"}
    killed = play(f"{leaking()} end kill", status=-9, env=env)
    name = killed.live_file.name
    os.chown(killed.live_file, NOBODY, NOBODY)
    assert "checkpoint" in note_keys(killed.report)

    target = run.directory / "target"
    target.write_text("mine")
    (folder / f"{name}1").symlink_to(target)
    os.mkfifo(folder / f"{name}2")
    for number in range(3, 12):
        os.chown(shutil.copy(killed.live_file, folder / f"{name}{number}"), NOBODY, NOBODY)
    before = set(folder.iterdir())
    assert_matches(play(leaking(), env=env).report, Model(leaking()))
    assert set(folder.iterdir()) == before and target.read_text() == "mine"


def test_a_name_that_another_has_taken_is_avoided(run, play, library):
    env = {"TFMON_OUTPUT": "results", "TFMON_RUN": "5.1"}
    first = play(f"{leaking()} end kill", status=-9, env=env)
    target = run.directory / "target"
    stem = str(first.live_file).rpartition("-")[0]
    player = shlex.join(map(str, play.command(f"{leaking()} end kill")))
    plant = f"ln -s {target} {stem}-$$ && LD_PRELOAD={library} exec {player}"
    result = run("sh", "-c", plant, preload=[], env=env, status=-9)
    assert_matches(result.report, Model(leaking()))
    assert not target.exists()
