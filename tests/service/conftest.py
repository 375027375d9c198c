"""These tests need root: they change users, mount file systems and make namespaces."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest


@pytest.fixture
def launch(build, run):
    return lambda *argv, **options: run(build.command, "run", *argv, preload=[], **options)


@pytest.fixture
def public(build):
    """A folder that any user can enter, unlike pytest's, with the programs under test."""
    with tempfile.TemporaryDirectory(prefix="tfmon-test-") as name:
        os.chmod(name, 0o755)
        player = map(build.file, ("tests/replay/player", "tests/hosts/libweak_hooks.so"))
        for file in (build.library, build.command, *player):
            os.chmod(shutil.copy(file, name), 0o755)
        yield Path(name)


@pytest.fixture
def mounted(tmp_path):
    """`mounted(TYPE, OPTIONS, SOURCE)` mounts in a new namespace. It gives the folder's path
    there, a path to it from here, and the words that run a program there."""
    holders = []

    def mount(kind, options, source="none"):
        place = tmp_path / f"mount{len(holders)}"
        place.mkdir()
        script = f'mount -t {kind} -o {options} {source} "$0" && echo && exec cat'
        holder = subprocess.Popen(
            ["unshare", "--mount", "sh", "-c", script, place],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        holders.append(holder)
        assert holder.stdout.readline() == b"\n"
        return place, Path(f"/proc/{holder.pid}/root{place}"), ["nsenter", "-m", "-t", holder.pid]

    yield mount
    for holder in holders:
        holder.communicate()
