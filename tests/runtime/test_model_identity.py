"""Models are one only if their bytes are, and those that have ended cost a bounded amount."""

import sys

import numpy as np
import pytest

from tests.models.graph import Model
from tests.replay.playing import note_keys
from tests.support import in_package

WEIGHT = np.frombuffer(b"WGHT", np.float32)[0]


def chain(layers, width, change=0.0):
    """Dense layers. One weight in the middle has a marker, to which `change` is added."""
    model = Model()
    graph = model.graph()
    x = graph.input("NAME", [1, width])
    for layer in range(layers):
        weights = model.weights([width, width], width)
        if layer == layers // 2:
            weights[width // 2, width // 2] = WEIGHT + change
        x = graph.dense(f"dense{layer}", x, graph.constant(f"kernel{layer}", weights))
    graph.output(x)
    return model.serialize()


@pytest.fixture
def reloading(run, tmp_path):
    """On TFLite 2.17.1, whose library can be unloaded."""
    library = in_package("pyopen_wakeword", "lib/libtensorflowlite_c.so")
    (tmp_path / "model").write_bytes(chain(40, 8))
    host = run.build.file("tests/runtime/reloading_host")
    return lambda how, count: run(host, library, tmp_path / "model", how, count)


@pytest.mark.parametrize("changed", ["WGHT", "NAME"], ids=["retrained", "unlike"])
def test_ten_thousand_models_add_under_ten_megabytes(reloading, changed):
    one, many = reloading(changed, 1), reloading(changed, 10_000)
    assert many.report["invokes"] == 20_000
    assert sum(model["versions"] for model in many.report["models"]) == 10_000
    assert many.report["highest_rss_bytes"] - one.report["highest_rss_bytes"] < 10e6
    assert "10,000 models, built 10,000 interpreters" in many.log
    assert many.capture.stat().st_size < 10e6
    assert ("many_models" in note_keys(many.report)) == (changed == "NAME")


def test_a_runtime_can_be_loaded_any_number_of_times(reloading):
    report = reloading("runtime", 70).report
    assert report["invokes"] == 210 and "too_many_runtimes" not in note_keys(report)


def test_an_object_that_is_unmapped_during_the_search_does_no_harm(reloading):
    assert reloading("imitation", 1).report["interpreters_created"] == 1


LOAD_BOTH = """if True:
    import os, sys
    from ai_edge_litert.interpreter import Interpreter
    how, contents = sys.argv[1], [open(path, "rb").read() for path in sys.argv[2:]]
    alive = []
    for path, content in zip(sys.argv[2:], contents):
        if how == "replaced":
            with open("new", "wb") as file:
                file.write(content)
            os.rename("new", path := "model.tflite")
        elif how == "overwritten":
            alive.clear()
            with open(path := "model.tflite", "r+b" if os.path.exists(path) else "wb") as file:
                file.write(content)
        alive.append(Interpreter(model_content=content) if how == "buffer" else Interpreter(path))
        alive[-1].allocate_tensors()
        alive[-1].invoke()
    for interpreter in alive:
        interpreter.invoke()"""


def load_both(run, how, change):
    paths = [run.directory / name for name in ("first.tflite", "second.tflite")]
    paths[0].write_bytes(chain(12, 256))
    paths[1].write_bytes(chain(12, 256, change))
    report = run(sys.executable, "-c", LOAD_BOTH, how, paths[0], paths[change != 0]).report
    interpreters = [model["interpreters_created"] for model in report["models"]]
    return interpreters, "duplicate_weights" in [finding["kind"] for finding in report["findings"]]


@pytest.mark.parametrize("how", ["file", "buffer", "replaced", "overwritten"])
def test_one_weight_makes_another_model(run, how):
    assert load_both(run, how, change=1e9) == ([1, 1], False)


@pytest.mark.parametrize("how", ["file", "buffer"])
def test_the_same_bytes_are_one_model(run, how):
    assert load_both(run, how, change=0) == ([2], True)
