"""The answers for programs whose memory goes to activations and variables, and not to weights."""

import json
import resource
import sys

import pytest

from tests.advice.hosts import remedies_of
from tests.runtime.reports import one
from tests.support import ROOT

CUT_BYTES = 16384 * 64 * 4


@pytest.fixture
def repeat(run, model):
    def repeat(name, size, shape=None, **options):
        arguments = json.dumps({"model": model(name, size), "shape": shape})
        main = ROOT / "tests/runtime/programs/main.py"
        env = {"OPENBLAS_NUM_THREADS": 1}
        return run(sys.executable, main, "remedies.repeat", arguments, env=env, **options)

    return repeat


@pytest.mark.parametrize(
    ("shape", "smaller"),
    [([1, 512, 512, 16], [1, 256, 256, 16]), ([256, 32, 32, 16], [128, 32, 32, 16])],
)
def test_a_smaller_input_saves_what_it_says(repeat, shape, smaller):
    large = repeat("conv", 32, shape)
    remedy = remedies_of(large)["smaller_input"]
    assert f"{smaller} in place of {shape}".replace(", ", ",") in remedy.text
    saved = json.loads(large.stdout)[1] - json.loads(repeat("conv", 32, smaller).stdout)[1]
    assert not remedy["at_most"]
    assert remedy["saves_footprint_bytes"] == pytest.approx(saved, rel=0.15)


def test_a_refused_batch_is_told_to_shrink(repeat):
    def limit():
        resource.setrlimit(resource.RLIMIT_AS, (2 << 30, 2 << 30))

    refused = repeat("conv", 32, [100_000, 32, 32, 16], preexec_fn=limit, status=1)
    text = remedies_of(refused)["smaller_input"].text
    assert "[50000,32,32,16] in place of [100000,32,32,16]" in text and "were refused" in text


def test_weights_are_no_reason_for_a_smaller_input(repeat):
    assert not {"smaller_input", "static_shapes"} & remedies_of(repeat("dense", 16)).keys()


def test_dynamic_tensors_that_share_no_space_are_named(repeat, tfmon):
    watched = repeat("cut", 12)
    remedy = remedies_of(watched)["static_shapes"]
    assert remedy["at_most"] and "12 of them" in remedy.text
    assert remedy["saves_footprint_bytes"] == pytest.approx(11 * CUT_BYTES, rel=0.001)
    # The runtime allocates 16 bytes beyond a dynamic tensor.
    assert one(watched.report["layers"], output="cut_3")["output_bytes"] == CUT_BYTES + 16
    rows = tfmon("report", watched.capture, "--table", "layers").stdout.splitlines()[2:14]
    assert all("SLICE" in row for row in rows)


def test_resource_variables_have_their_own_row(run, model):
    main = ROOT / "tests/models/infer.py"
    log = run(sys.executable, main, model("variable", 2048), "--invokes=2").log
    assert (
        next(line for line in log.splitlines() if "Resource variables" in line).split()[2] == "16.8"
    )
