"""The weight cache's code, when workers start together or crash, and when the machine changes."""

import dataclasses
import fcntl
import os
import resource
import shutil
import time
from pathlib import Path

import pytest

from tests.advice.hosts import make_host, result_of, retrain
from tests.support import in_package


@pytest.fixture(params=["python_compiled_model", "c_compiled_model"])
def host(request, run, model):
    """One for each language's code. It has run the remedy once, and so has a cache."""
    host = make_host(request.param, run, model("dense", 8))
    host.remedy = host.advise()["weight_cache"]
    host.outputs = host.run()["outputs"]
    assert host.run(host.remedy)["outputs"] == host.outputs
    [host.cache] = host.cache_folder.glob("*.xnnpack_cache")
    return host


def is_rebuilt_by(host, remedy):
    """The old file is held open meanwhile, as by a worker, so a new one has another inode."""
    with host.cache.open("rb") as old:
        content = old.read()
        result = host.run(remedy)
        assert result["outputs"] == host.outputs and "no weight cache" not in result["stderr"]
        assert os.pread(old.fileno(), len(content) + 1, 0) == content
        return os.fstat(old.fileno()).st_ino != host.cache.stat().st_ino


def waiters_for(path):
    lines = Path("/proc/locks").read_text().splitlines()
    return sum("->" in line and f":{path.stat().st_ino} " in line for line in lines)


def test_workers_that_start_together_take_turns(host):
    host.cache.unlink()
    stamp = Path(f"{host.cache}.key")
    with stamp.open() as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        workers = [host.start(host.remedy) for _ in range(4)]
        while waiters_for(stamp) < len(workers):
            assert all(worker.process.poll() is None for worker in workers)
            time.sleep(0.01)
        assert not host.cache.exists()
    assert [result_of(worker)["outputs"] for worker in workers] == [host.outputs] * 4
    assert not is_rebuilt_by(host, host.remedy)


def test_a_cache_that_a_crash_cut_short_is_built_again(host):
    path = host.models[0]
    original, size = path.read_bytes(), host.cache.stat().st_size
    retrain(path)

    def limit_files():
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (size // 2, size // 2))

    command = host.command(host.remedy)
    crashed = host.runner(*command, env=host.env, preload=[], preexec_fn=limit_files, status=None)
    assert crashed.status < 0 and 0 < host.cache.stat().st_size < size
    # With the old model and the old size, only the stamp can tell that this is not the old cache.
    os.truncate(host.cache, size)
    path.write_bytes(original)
    assert is_rebuilt_by(host, host.remedy)


def test_another_runtime_gets_another_cache(host, tmp_path):
    package = tmp_path / "other/ai_edge_litert"
    shutil.copytree(in_package("ai_edge_litert"), package, copy_function=os.symlink)
    library = package / "libLiteRt.so"
    content = library.read_bytes()
    library.unlink()
    library.write_bytes(content + b"\0")
    host.env |= {"PYTHONPATH": package.parent, "LD_LIBRARY_PATH": package}
    assert is_rebuilt_by(host, host.remedy)


def test_another_cpu_gets_another_cache_and_another_clock_rate_does_not(host, tmp_path):
    cpu = tmp_path / "cpuinfo"
    remedy = dataclasses.replace(
        host.remedy, code=host.remedy.code.replace("/proc/cpuinfo", str(cpu))
    )
    for features, rate, is_new in [
        ("avx2", 900, True),
        ("avx2", 2400, False),
        ("sse2", 2400, True),
    ]:
        cpu.write_text(f"cpu MHz\t: {rate}\nflags\t: {features}\n")
        assert is_rebuilt_by(host, remedy) == is_new


def test_without_its_folder_the_model_still_loads(host):
    shutil.rmtree(host.cache_folder)
    host.cache_folder.touch()
    result = host.run(host.remedy)
    assert result["outputs"] == host.outputs and "no weight cache" in result["stderr"]
