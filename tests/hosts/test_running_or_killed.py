"""A capture reads as running exactly while its process is, also where its lock does not last."""

import json
import os
import resource
import select
import shutil
import subprocess
import time
from pathlib import Path

import pytest

from tests.support import Runner

pytestmark = pytest.mark.native

NEW_PIDS = ("unshare", "--pid", "--fork", "--kill-child", "--mount-proc")


@pytest.fixture
def overlay(build, tmp_path):
    """Runs programs whose results go to an overlayfs, as in a container."""
    lower, upper, work, merged = (tmp_path / name for name in ("lower", "upper", "work", "merged"))
    for folder in (lower, upper, work, merged):
        folder.mkdir()
    options = f"lowerdir={lower},upperdir={upper},workdir={work}"
    mount = ["mount", "-t", "overlay", "-o", options, "overlay", merged]
    if subprocess.run(mount, check=False).returncode != 0:
        pytest.skip("needs the right to mount an overlayfs")
    runner = Runner(build, merged)
    yield runner
    runner.close()
    subprocess.run(["umount", "--lazy", merged], check=True)


def start(runner, *launcher, **options):
    """Gives the run of a program that echoes lines, and its capture."""
    preload = f"LD_PRELOAD={runner.build.library}"
    result = runner.start(*launcher, "env", preload, "cat", preload=[], **options)
    print("up", file=result.process.stdin, flush=True)
    assert result.process.stdout.readline() == "up\n"
    [capture] = result.captures
    return result, capture


def kill(result):
    """The kernel drops a process's locks after its pipes, and before it reports its end."""
    children = Path(f"/proc/{result.pid}/task/{result.pid}/children").read_text().split()
    ends = [os.pidfd_open(int(child)) for child in children]
    result.process.kill()
    result.process.wait()
    for end in ends:
        select.select([end], [], [])
        os.close(end)


def ending(build, capture, *launcher):
    command = [*launcher, build.command, "report", "--json", capture]
    return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)["ended"]


@pytest.mark.parametrize("launcher", [(), NEW_PIDS], ids=["same pids", "container"])
@pytest.mark.privileged
def test_on_overlayfs(build, tfmon, overlay, tmp_path, launcher):
    result, capture = start(overlay, *launcher)
    beneath = tmp_path / "upper" / capture.relative_to(overlay.directory)
    assert ending(build, capture) == ending(build, beneath) == "running"
    [live_file] = result.live_folder.iterdir()
    assert ending(build, shutil.copy(live_file, overlay.directory)) == "killed"
    assert tfmon("pause", capture).returncode == 0 and build.report(capture)["paused"]
    kill(result)
    assert ending(build, capture) == ending(build, beneath) == "killed"
    assert tfmon("resume", capture).returncode == 2


def inside(result):
    """Root of the run's container, who may not read the mappings of its other processes."""
    namespaces = f"/proc/{result.pid}/ns"
    enter = ("nsenter", f"--pid={namespaces}/pid_for_children", f"--mount={namespaces}/mnt")
    return (*enter, "setpriv", "--bounding-set=-sys_ptrace")


@pytest.mark.privileged
@pytest.mark.parametrize("env", [{}, {"TFMON_LIVE": "off"}], ids=["live file", "no lock at all"])
def test_a_later_process_with_the_same_pid_and_name(build, overlay, env):
    first, old = start(overlay, *NEW_PIDS, env=env)
    kill(first)
    time.sleep(0.02)  # The kernel gives a process's start in hundredths of a second.
    second, new = start(overlay, *NEW_PIDS, env=env)
    assert old.name == new.name == "cat.1.tfmon"
    for reader in [inside(second)] + [()] * (not env):
        assert (ending(build, old, *reader), ending(build, new, *reader)) == ("killed", "running")


def test_on_a_file_system_without_locks(build, run):
    result, capture = start(
        run, build.file("tests/hosts/with_fault"), "no_locks", shutil.which("env")
    )
    assert ending(build, capture) == "running"
    assert sorted(os.listdir(f"/proc/{result.pid}/fd")) == ["0", "1", "2"]
    kill(result)
    assert ending(build, capture) == "killed"


def test_a_process_that_has_no_live_file(build, play):
    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (300_000, 300_000))

    result = play.start(
        "op_begin ADD 0 0; malloc 1 10; op_end; dump 1; wait", preexec_fn=limit_files
    )
    assert not list(result.live_folder.iterdir())
    assert ending(build, result.capture) == "running"
    kill(result)
    assert ending(build, result.capture) == "killed"
