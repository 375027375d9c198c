"""Each snippet, run as `tfmon advise` prints it, against the program without it."""

import os
import re

import pytest

from tests.advice.hosts import APIS, PythonHost, make_host
from tests.advice.pasting import SAME_OUTPUTS, assert_the_same, check_snippets
from tests.advice.proof import in_small_pages

# Quotes, escapes, a trigraph, the snippets' own placeholder, terminal codes and broken UTF-8.
HOSTILE_NAMES = {
    "printable": 'it\'s "$path$" \\n ??) %s {0} é模型.tflite',
    "unprintable": os.fsdecode(b'a\n"; exit(7); "\t\x1b[31m7\xff\\.tflite'),
}


@pytest.mark.parametrize("api", APIS)
def test_each_keeps_the_outputs_and_the_threads(run, model, api):
    host = make_host(api, run, model("mobilenet_v2", 320))
    keys = SAME_OUTPUTS
    if api == "python":
        # This model's buffers are smaller than the move to CompiledModel.
        keys = keys - {"transient_indirection"} | {"without_xnnpack"}
    check_snippets(host, keys)


@pytest.mark.parametrize("name", HOSTILE_NAMES)
@pytest.mark.parametrize("api", ["python", "c"])
def test_a_path_is_only_text(run, model, api, name):
    # The runtime refuses a quote or a newline in the path of a cache, so the second is chosen.
    refused, taken = HOSTILE_NAMES[name] + "1", re.sub('["\n]', "", HOSTILE_NAMES[name])
    env = {"CACHE_DIRECTORY": run.directory / refused, "XDG_CACHE_HOME": run.directory / taken}
    host = make_host(api, run, model("dense", 16), HOSTILE_NAMES[name], env=env)
    remedies, plain = host.advise(), host.run()
    assert not any("\x1b" in remedy.text for remedy in remedies.values())
    assert_the_same(host, remedies["weight_cache"], plain)
    assert len(list(env["XDG_CACHE_HOME"].glob("*.xnnpack_cache"))) == 1
    dropped = assert_the_same(host, remedies["drop_model_pages"], plain)
    assert plain["rss"] - dropped["rss"] > 14e6
    if api == "python":
        assert_the_same(host, remedies["without_xnnpack"], plain)


def test_each_model_has_its_own_threads_and_cache(run, model):
    models = [
        {"path": model("dense", 16), "threads": 2},
        {"path": model("chain", 10)},
        {"path": model("dense", 8), "threads": 4},
    ]
    host = PythonHost(run, models, module="ai_edge_litert.compiled_model")
    remedy = host.advise()["weight_cache"]
    assert remedy["models"] == [0, 2]
    host.models = [models[0], models[2]]
    pasted = assert_the_same(host, remedy, host.run())
    assert pasted["threads"] == 1 + 1 + 3
    assert len(list(host.cache_folder.glob("*.xnnpack_cache"))) == 2


def test_a_remedy_names_the_model_on_which_it_saves(run, model, tmp_path):
    packed = in_small_pages(model("dense", 8), tmp_path / "packed.tflite")
    host = PythonHost(run, [{"path": model("dense", 32), "builtin": True}, packed])
    remedy = host.advise()["drop_model_pages"]
    assert [host.watched.report["models"][index]["path"] for index in remedy["models"]] == [
        str(packed)
    ]
    assert "For model 1: " in remedy.text and "For model 0" not in remedy.text
    assert remedy["saves_rss_bytes"] == pytest.approx(8 << 20, rel=0.05)
    assert host.run()["rss"] - host.run(remedy)["rss"] == pytest.approx(8 << 20, abs=1e6)


def test_a_model_in_a_buffer_gets_a_function_that_takes_its_path(run, model):
    host = PythonHost(run, [{"path": model("dense", 16), "as_buffer": True}])
    remedies = host.advise()
    assert "model_path in place of model_content" in remedies["model_path"].text
    assert "drop_model_pages" not in remedies
    for key in ("weight_cache", "without_xnnpack"):
        assert "give load_model the path" in remedies[key].text
        assert_the_same(host, remedies[key], host.run())


@pytest.mark.parametrize("api", ["python_compiled_model", "c"])
def test_one_of_xnnpacks_options_does_not_undo_the_other(run, model, api):
    host = make_host(api, run, model("mobilenet_v2", 320))
    first = host.advise()
    after_cache = host.advise_after(first["weight_cache"])
    assert "weight_cache" not in after_cache and "without_xnnpack" not in after_cache
    assert after_cache["transient_indirection"].code == ""
    after_flag = host.advise_after(first["transient_indirection"])
    assert "transient_indirection" not in after_flag
    after_both = host.advise_after(after_flag["weight_cache"])
    assert not {"weight_cache", "transient_indirection"} & after_both.keys()
