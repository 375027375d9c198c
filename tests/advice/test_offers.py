"""A remedy is offered where it works, and nowhere else."""

import json
import os
import shutil
import sys
import tempfile
from pathlib import Path

import pytest

from tests.advice.hosts import AS_CPP, HERE, PythonHost, make_host, remedies_of
from tests.advice.pasting import check_snippets
from tests.support import ROOT, in_package


@pytest.fixture
def in_memory():
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        yield Path(folder)


def test_no_pages_are_dropped_where_nothing_is_packed(run, model):
    host = PythonHost(run, [{"path": model("dense", 16), "builtin": True}] * 6)
    assert "drop_model_pages" not in host.advise()


def test_no_pages_are_dropped_twice(run, model):
    host = make_host("python", run, model("dense", 16))
    host.models.append({"path": model("dense", 32), "builtin": True})
    assert "drop_model_pages" not in host.advise_after(host.advise()["drop_model_pages"])


@pytest.mark.parametrize("how", ["writable", "patched"])
def test_a_mapping_that_could_lose_a_write_is_not_offered(run, model, how):
    assert "drop_model_pages" not in make_host("c", run, model("dense", 16)).advise(mapped=how)


@pytest.mark.parametrize("how", ["writable", "patched"])
def test_the_flag_leaves_such_a_mapping_alone(run, model, how):
    """The host checks its patch."""
    host = make_host("c", run, model("dense", 16))
    applied = host.run(host.advise()["drop_model_pages"], mapped=how)
    assert applied["rss"] == pytest.approx(host.run(mapped=how)["rss"], abs=2e6)
    assert "may hold changes" in applied["stderr"]


def test_litert_lm_keeps_what_it_wrote_into_its_model(run, model, tmp_path):
    program = [sys.executable, HERE / "programs/language_model.py", tmp_path / "lm.litertlm"]
    text = run(*program, preload=[]).stdout
    watched = run(*program)
    assert watched.report["breakdown"]["details"]["packed_weights"] > 8e6
    assert remedies_of(watched).keys() - {"trim_allocator"} == {"file_backed_weights"}
    env = {"TFMON_APPLY": "all", "TFMON_CACHE": tmp_path / "cache", "TFMON_RECORD": "off"}
    assert run(*program, env=env).stdout == text
    assert sum(path.stat().st_size for path in env["TFMON_CACHE"].iterdir()) > 8e6


def test_tflite_2_17_is_not_offered_the_cache_that_crashes_it(run, model):
    library = in_package("pyopen_wakeword", "lib/libtensorflowlite_c.so")
    flags = ["-DIS_TFLITE_2_17"]
    host = make_host("c", run, model("mobilenet_v2", 320), library=library, flags=flags)
    assert "weight_cache" not in host.advise()
    check_snippets(host, {"transient_indirection", "drop_model_pages"})


@pytest.mark.parametrize("api", AS_CPP)
def test_only_a_program_in_cpp_gets_cpp(run, model, api):
    remedies = make_host(api, run, model("dense", 16), flags=AS_CPP[api]).advise()
    assert remedies["weight_cache"]["language"] == "c++"
    # Neither C API can turn a default delegate off.
    assert ("without_xnnpack" in remedies) == (api == "c")


def test_the_names_of_folders_change_nothing(run, model, tmp_path):
    folder = tmp_path / "mediapipe-models/litert-lm/pywrap/tflite_runtime"
    package = folder / "ai_edge_litert"
    shutil.copytree(in_package("ai_edge_litert"), package, copy_function=os.symlink)
    # The loader looks for it beside the real file of the module that needs it.
    for library in package.glob("*pywrap*.so"):
        source = library.resolve()
        library.unlink()
        shutil.copy(source, library)
    host = PythonHost(run, [model("dense", 16)])
    keys = host.advise().keys() - {"trim_allocator"}
    host.env["PYTHONPATH"] = folder
    assert host.advise().keys() - {"trim_allocator"} == keys >= {"weight_cache", "without_xnnpack"}
    assert "mediapipe" in host.watched.report["runtime_path"]


def test_a_model_on_tmpfs_has_no_pages_to_give(run, model, in_memory):
    path = shutil.copy(model("dense", 16), in_memory)
    remedies = PythonHost(run, [path], module="ai_edge_litert.compiled_model").advise()
    assert "drop_model_pages" not in remedies
    assert remedies["weight_cache"]["saves_rss_bytes"] == 0
    assert remedies["weight_cache"]["saves_anonymous_bytes"] == pytest.approx(16 << 20, rel=0.05)


def test_a_cache_is_never_put_on_tmpfs(run, model, in_memory, tmp_path):
    env = {"CACHE_DIRECTORY": in_memory, "XDG_CACHE_HOME": in_memory / "new", "HOME": tmp_path}
    host = PythonHost(run, [model("dense", 16)], env)
    host.run(host.advise()["weight_cache"])
    assert list(in_memory.iterdir()) == []
    assert len(list(tmp_path.glob(".cache/*.xnnpack_cache"))) == 1


def test_weights_in_a_file_of_their_own_get_no_cache(run, tmp_path):
    arguments = json.dumps({"folder": str(tmp_path), "size": 2048})
    main = ROOT / "tests/runtime/programs/main.py"
    watched = run(sys.executable, main, "compiled.with_external_weights", arguments)
    assert watched.report["breakdown"]["details"]["packed_weights"] > 16e6
    assert "weight_cache" not in remedies_of(watched)
