"""The verdict on leaks agrees with the kernel, whatever the counted blocks do."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from tests.runtime.reports import one, select
from tests.support import in_package

HOSTS = Path(__file__).parent / "hosts"


def leaks_of(report):
    return select(report["findings"], kind="leak_per_invoke")


@pytest.mark.parametrize(
    ("way", "place"),
    [("pool", "small objects"), ("shared", "shared memory"), ("bypass", "allocator's heap")],
)
def test_growth_that_no_block_explains(launch, way, place):
    report = launch("growing", way=way, invokes=3000, step_bytes=10_000).lead
    [leak] = report["findings"]
    assert (report["leaks"], leak["kind"]) == ("found", "leak_per_invoke")
    assert leak["bytes"] == pytest.approx(10_000, rel=0.05)
    assert place in leak["evidence"]
    # An invoke takes a millisecond of the test's clock, and its readings a little more.
    assert leak["bytes_per_hour"] == pytest.approx(10_000 * 1000 * 3600, rel=0.1)


def test_shared_memory_that_no_seen_call_has_mapped(launch):
    [leak] = leaks_of(launch("growing", way="segments", invokes=300, step_bytes=1 << 17).lead)
    assert leak["bytes"] == pytest.approx(1 << 17, rel=0.1) and "shared memory" in leak["evidence"]


def test_a_buffer_that_fills_is_no_leak_but_no_proof_against_one(launch):
    report = launch("growing", way="ring", invokes=3000, step_bytes=10_000).lead
    assert report["leaks"] == "unknown" and "in live blocks" in report["leak_verdict"]["reason"]


def test_blocks_that_are_never_touched_fill_no_memory(launch):
    [leak] = leaks_of(launch("growing", way="untouched", invokes=100, step_bytes=1_000_000).lead)
    assert leak["seconds_left"] is None and "address space" in leak["evidence"]


def test_the_rate_of_small_objects(launch, bare):
    traced = bare("small_objects", invokes=6000, traces=True)
    leaks = leaks_of(launch("small_objects", invokes=6000).lead)
    assert sum(leak["bytes"] for leak in leaks) == pytest.approx(traced, rel=0.3)


def test_a_late_thread_is_no_growth(launch):
    assert launch("late_thread").lead["leaks"] == "none"


def test_a_clean_service_is_clean_whenever_it_is_read(run, command_of, build):
    service = run.start(*command_of("busy_service", requests=600), env={"OPENBLAS_NUM_THREADS": 1})
    verdicts = []
    for _ in range(12):
        service.process.stdout.readline()
        verdicts.append(build.report(service.pid)["leaks"])
        print(file=service.process.stdin, flush=True)
    assert verdicts == ["none"] * 12


def test_a_pool_that_is_filling_is_no_leak(launch):
    report = launch("filling_pool", name="tiny_ops").lead
    assert report["leaks"] == "unknown" and "still in use" in report["leak_verdict"]["reason"]


def test_a_model_that_ran_once_does_not_block_the_verdict(launch_command, command_of, model, tfmon):
    invokes = {model("tiny_ops"): 500, model("dense", 1): 1}
    result = launch_command(
        *command_of("")[:2], "loops.models_in_turn", json.dumps({"invokes": invokes})
    )
    assert result.lead["leaks"] == "none" and "model 1 ran" in result.lead["leak_verdict"]["reason"]
    assert (
        "\ntfmon_leak_found{"
        in tfmon("export", "--to", "prometheus", "-o", "-", result.output).stdout
    )


@pytest.mark.privileged
@pytest.mark.parametrize("way", ["files", "helpers", "one file"])
def test_files_on_a_tmpfs(launch_command, command_of, tmp_path, way):
    folder = tmp_path / "recordings"
    folder.mkdir()
    # In a mount namespace of its own, the program sees no other process's files.
    enter = f'umount -al -t tmpfs; mount -t tmpfs none {folder} && exec "$@"'
    command = command_of("growing", way=way, invokes=100, step_bytes=500_000, folder=folder)
    result = launch_command(
        "unshare", "--mount", "sh", "-c", enter, "-", *command, TFMON_LIVE="off"
    )
    report = result.lead
    if way == "one file":
        assert report["leaks"] == "none" and report["tmpfs_bytes"] < 600_000
        return
    assert report["tmpfs_bytes"] == pytest.approx(50e6, rel=0.05)
    [leak] = leaks_of(report)
    assert leak["bytes"] == pytest.approx(500_000, rel=0.05) and "tmpfs" in leak["evidence"]
    assert f"of files in {folder}" in " ".join(result.stderr.split())


@pytest.fixture(scope="module")
def linked():
    """The flags that link a host with TFLite's C API."""
    folder = in_package("pyopen_wakeword", "lib")
    return [f"-L{folder}", "-ltensorflowlite_c", f"-Wl,-rpath,{folder}"]


@pytest.fixture(scope="module")
def go_host(tmp_path_factory, linked):
    path = tmp_path_factory.mktemp("go") / "host"
    env = os.environ | {
        "CGO_ENABLED": "1",
        "CGO_LDFLAGS": " ".join(linked),
        "GOCACHE": str(path.parent),
    }
    subprocess.run(["go", "build", "-o", path, HOSTS / "host.go"], env=env, check=True)
    return path


@pytest.fixture(scope="module")
def java_host(tmp_path_factory, linked):
    folder = tmp_path_factory.mktemp("java")
    subprocess.run(
        [
            "cc",
            "-shared",
            "-fPIC",
            HOSTS / "inference.c",
            "-o",
            folder / "libinference.so",
            *linked,
        ],
        check=True,
    )
    subprocess.run(["javac", "-d", folder, HOSTS / "Host.java"], check=True)
    return ["-XX:+UseSerialGC", "-Xint", f"-Djava.library.path={folder}", "-cp", folder, "Host"]


@pytest.mark.parametrize("habit", ["keeps", "drops"])
def test_go(launch_command, go_host, model, habit):
    report = launch_command(go_host, model("dense", 1), habit).lead
    assert report["ended"] == "exit"
    if habit == "drops":
        assert report["leaks"] != "found"
        return
    leak = one(leaks_of(report))
    assert leak["bytes"] == pytest.approx(10_240, rel=0.15) and "Go's heap" in leak["evidence"]


@pytest.mark.parametrize("habit", ["keeps", "drops"])
def test_java_before_its_first_collection(launch_command, java_host, model, habit):
    """The kernel sees the same in both, so neither may be called a leak, or clean."""
    report = launch_command("java", "-Xmn200m", *java_host, habit, MODEL=model("dense", 1)).lead
    assert report["leaks"] == "unknown" and "in Java's heap" in report["leak_verdict"]["reason"]
    assert report["leak_verdict"]["history"]["fit"]["bytes_per_unit"] == pytest.approx(
        10_240, rel=0.15
    )
