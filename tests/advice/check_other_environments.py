"""The snippets that install a package, and those for older runtimes. Each test makes virtual
environments, and so needs PyPI and about a minute."""

import os
import subprocess
import sys

import pytest

from tests.advice.hosts import make_host
from tests.advice.pasting import SAME_OUTPUTS, assert_the_same, check_snippets


def shell(line, folder, python=sys.executable):
    """With that Python's environment active."""
    env = os.environ | {"PATH": f"{os.path.dirname(python)}:{os.environ['PATH']}"}
    subprocess.run(line, shell=True, cwd=folder, env=env, check=True)


def environment(folder, packages):
    shell(f"python3 -m venv old && old/bin/pip install -q {packages}", folder)
    return folder / "old/bin/python"


def first_comment(remedy):
    return remedy.code.splitlines()[0].removeprefix("# ")


def test_the_quantizer_makes_a_smaller_model_in_an_environment_of_its_own(run, model, tmp_path):
    host = make_host("python", run, model("dense", 16), "it's \"\n.tflite")
    remedy, plain = host.advise()["quantize_weights"], host.run()
    shell(first_comment(remedy), tmp_path)
    for _ in ("new", "over the last one"):
        run(tmp_path / "quantizer/bin/python", "-c", remedy.code, preload=[])
    host.models = list(tmp_path.glob("*.dense-int8.tflite"))
    quantized = host.run()
    assert quantized["largest_values"] == pytest.approx(plain["largest_values"], rel=0.1)
    saved = plain["anonymous"] - quantized["anonymous"]
    assert saved == pytest.approx(remedy["saves_anonymous_bytes"], rel=0.15)


def test_the_first_litert_that_has_cpu_options(run, model, tmp_path):
    python = environment(tmp_path, "ai-edge-litert==2.1.5")
    host = make_host("python", run, model("mobilenet_v2", 320), python=python)
    check_snippets(host, SAME_OUTPUTS - {"transient_indirection"} | {"without_xnnpack"})
    compiled = make_host("python_compiled_model", run, model("mobilenet_v2", 320), python=python)
    assert (
        compiled.advise()["weight_cache"].code and compiled.advise()["transient_indirection"].code
    )
    host.models = [model("pointwise", 256)]
    remedy, plain = host.advise()["newer_runtime"], host.run()
    shell(remedy.code, tmp_path, python)
    assert (
        plain["anonymous"] - host.run()["anonymous"] > 0.85 * remedy["saves_anonymous_bytes"] - 2e6
    )
    assert "newer_runtime" not in host.advise()


@pytest.mark.skipif(sys.version_info >= (3, 12), reason="tflite-runtime has no wheel for it")
def test_tflite_runtime_gets_its_own_imports_and_is_told_to_change_them(run, model, tmp_path):
    python = environment(tmp_path, "tflite-runtime==2.14.0 'numpy<2'")
    options = {"python": python, "module": "tflite_runtime.interpreter"}
    host = make_host("python", run, model("mobilenet_v2", 320), **options)
    remedies, plain = host.advise(), host.run()
    assert "weight_cache" not in remedies
    for key in ("without_xnnpack", "drop_model_pages"):
        assert_the_same(host, remedies[key], plain)
    host.models = [model("pointwise", 256)]
    remedies, plain = host.advise(), host.run()
    shell(first_comment(remedies["newer_runtime"]), tmp_path, python)
    moved = host.run(remedies["newer_runtime"])
    assert moved["largest_values"] == pytest.approx(plain["largest_values"], rel=1e-3)
    assert moved["threads"] == plain["threads"] and moved["anonymous"] < plain["anonymous"]
