"""The result survives a change of user or root, and the loss of its folder."""

import json
import os
import re
import shutil
import stat
import sys
from pathlib import Path

import pytest

from tests.cli.tools import ONE_THREAD, SERVICE, ask
from tests.replay.model import Model
from tests.replay.playing import assert_matches, messages, note_keys
from tests.service.tools import (
    AS_NOBODY,
    INVOKES,
    LEAKED,
    NOBODY,
    disk_bytes,
    leaking,
    leaks_of,
    many_ops,
    until,
)
from tests.support import ROOT

NODES = 1200
ENV = ONE_THREAD | {"TFMON_LOG_LEVEL": "warn", "TFMON_BUFFER_EVENTS": 0}


@pytest.fixture
def daemon(model):
    program = (sys.executable, ROOT / "tests/service/daemon.py", model("chain", NODES))
    return lambda steps: (*program, *steps.split())


def served(result):
    """The report of the one process that invoked, which must be whole."""
    [report] = [r for r in map(result.build.report, result.captures) if r["invokes"]]
    assert (report["invokes"], leaks_of(report)) == (INVOKES, [LEAKED])
    assert len({op["node"] for op in report["ops"]}) == NODES
    return report


@pytest.mark.parametrize(
    ("steps", "notes"),
    [
        ("setuid close serve", {"log_unwritten"}),
        ("seteuid serve kill", set()),
        ("setreuid serve kill", set()),
        ("setresuid serve kill", set()),
        ("chroot setuid serve", {"log_unwritten", "proc_unreadable"}),
        ("chroot serve kill", {"proc_unreadable"}),
        ("fork setuid close serve", {"log_unwritten"}),
        ("fork chroot serve kill", {"proc_unreadable"}),
        ("delete serve", set()),
        ("delete serve kill", set()),
        ("move serve kill", set()),
        ("rotate serve kill", set()),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_capture_is_whole(run, daemon, steps, notes):
    result = run(*daemon(steps), env=ENV, status=None, umask=0)
    report = served(result)
    assert report["ended"] == ("killed" if "kill" in steps else "exit")
    # The interpreter's end brings a log before the kill does.
    others = {"pages_unknown", "breakdown_below_peak", *(["log_unwritten"] * ("kill" in steps))}
    assert note_keys(report) - others == notes
    assert {stat.S_IMODE(path.stat().st_mode) for path in result.captures} == {0o600}
    if "log_unwritten" in notes:
        cause = "new root" if "chroot" in steps else "Permission denied"
        assert cause in str(report["notes"]) and cause in result.stderr


@pytest.mark.parametrize(
    "steps", ["setuid close serve", "chroot setuid serve", "fork chroot setuid close serve"]
)
@pytest.mark.parametrize("live", [{}, {"TFMON_LIVE": "off"}], ids=["tmpfs lost", "no tmpfs"])
def test_the_folder_alone_is_enough_after_a_loss_of_rights(run, daemon, steps, live):
    result = run(*daemon(steps), env=ENV | live, umask=0)
    shutil.rmtree(result.live_folder, ignore_errors=True)
    report = served(result)
    assert report["ended"] == "exit" and "checkpoint" not in note_keys(report)


def test_a_jail_has_no_way_out_and_nothing_of_tfmons(run, daemon, tfmon):
    result = run.start(*daemon("chroot serve wait"), env=ENV)
    assert result.process.stdout.readline() == "\n"
    assert sorted(os.listdir(f"/proc/{result.pid}/fd")) == ["0", "1", "2"]
    assert tfmon("report", result.pid).returncode == 0
    assert result.wait(stdin="\n").status == 0
    assert not list((run.directory / "jail").iterdir())
    for limit in ("check --max-rss", "check --max-anonymous", "advise --budget"):
        assert tfmon(*limit.split(), "10G", result.capture).returncode == 2, limit


def test_the_next_start_compacts_what_a_process_could_not(run, daemon):
    first = run(*daemon("setuid serve"), env=ENV)
    before = run.build.report(first.capture)
    assert first.capture.stat().st_blocks * 512 < 3_000_000
    run(*daemon("setuid"), env=ENV | {"TFMON_OUTPUT": first.output})
    assert disk_bytes([first.capture]) < 200_000
    assert run.build.report(first.capture) == before


def test_a_worker_that_can_write_to_the_folder_owns_its_files(run, daemon, public):
    (public / "out").mkdir()
    os.chown(public / "out", NOBODY, NOBODY)
    result = run(*daemon("fork setuid serve"), env=ENV | {"TFMON_OUTPUT": public / "out"})
    log = public / f"out/{result.capture.name.rsplit('.', 2)[0]}.{served(result)['pid']}.log"
    assert log.stat().st_uid == NOBODY and "leak_per_invoke" in log.read_text()


def test_a_waiting_workers_file_is_no_capture_and_is_not_cleared_away(run, daemon, tfmon):
    result = run.start(*daemon("fork setuid wait serve"), env=ENV)
    assert result.process.stdout.readline() == "\n"
    listing = tfmon("report", result.output)
    assert (listing.returncode, listing.stderr) == (0, "")
    run(*daemon("fork setuid"), env=ENV | {"TFMON_OUTPUT": result.output})
    served(result.wait(stdin="\n"))
    assert len(result.captures) == 3
    assert "changed its user" in " ".join(result.log.split())


@pytest.mark.parametrize("loss", ["delete", "move", "rename"])
def test_a_loss_just_before_exit(play, tfmon, loss):
    script = f"{leaking()} wait; {many_ops(3000)}"
    result = play.start(script, env=ENV)
    if loss == "rename":
        result.capture.rename(result.output / "mine.tfmon")
    elif loss == "move":
        result.output.rename(result.output.with_suffix(".1"))
    else:
        shutil.rmtree(result.output)
    assert result.wait(stdin="\n").status == 0
    # The checkpoint file that was renamed does not count as a second process.
    [report] = json.loads(tfmon("report", "--json", result.output).stdout)
    assert not report["partial"] and not messages(result)
    assert_matches(report, Model(script))
    assert "MUL_0" in (result.output / f"player.{result.pid}.log").read_text()


def test_a_private_folder_comes_back_private(run, play):
    (run.directory / "mine").mkdir(0o700)
    result = play.start("wait", env={"TFMON_OUTPUT": "mine"})
    shutil.rmtree(result.output)
    assert stat.S_IMODE(result.wait(stdin="\n").output.stat().st_mode) == 0o700


def test_a_name_that_another_has_taken_meanwhile_is_left_alone(play):
    result = play.start(f"wait; {leaking()}")
    path = result.capture
    path.unlink()
    path.write_text("another's")
    result.wait(stdin="\n")
    assert path.read_text() == "another's"
    assert leaks_of(result.build.report(path.with_stem(f"{path.stem}-2"))) == [LEAKED]


def test_a_running_service_puts_its_capture_back_each_time(run, tfmon):
    service = run.start(*SERVICE, env=ONE_THREAD | {"TEST_CLOCK_STEP": 10_000_000})
    assert service.process.stdout.readline() == "ready\n"
    path, rotated, asked = service.capture, Path(f"{service.capture}.1"), []

    def is_back():
        asked.append(ask(service))
        return path.exists()

    for lose in (lambda: path.rename(rotated), path.unlink, lambda: path.rename(rotated)):
        rotated.unlink(missing_ok=True)
        lose()
        until(is_back)
        assert tfmon("report", service.pid).returncode == 0
    service.process.kill()
    report = service.wait().report
    assert not report["partial"] and report["invokes"] == 20 * len(asked)
    assert {op["calls"] for op in report["ops"] if op["phase"] == "invoke"} == {20 * len(asked)}


@pytest.mark.parametrize("steps", ["delete serve", "rotate serve kill", "fork setuid serve"])
def test_run_prints_its_summary(launch, daemon, steps):
    result = launch("--", *daemon(steps), env=ENV, status=None)
    assert f"{INVOKES} invokes" in result.stderr and "It grows by 5" in result.stderr
    served(result)
    assert disk_bytes(result.captures) < 300_000


def test_run_prints_its_summary_if_the_folder_is_unwritable(run, play, public):
    script = shutil.copy(play.write(leaking()), public)
    os.chmod(script, 0o644)
    (public / "tmp").mkdir()
    os.chown(public / "tmp", NOBODY, NOBODY)
    start = (public / "tfmon", "run", "--library", public / "libtfmon.so", "-o", public, "--")
    env = {"TMPDIR": public / "tmp", "LD_LIBRARY_PATH": public}
    result = run(*AS_NOBODY, *start, public / "player", script, preload=[], env=env, cwd=public)
    for text in ("Permission denied", "Yes. It grows by", "not saved"):
        assert text in result.stderr
    assert not list(public.rglob("*.tfmon")) and not list((public / "tmp").iterdir())

    # Here only the program cannot write, so its own line is the summary.
    result = run(*start, *AS_NOBODY, public / "player", script, preload=[], env=env, cwd=public)
    assert re.search(r"needs .*; leak_per_invoke: .* in MUL_0; not saved", result.stderr)
