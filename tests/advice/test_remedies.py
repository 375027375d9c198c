"""`tfmon advise`, against what each remedy saves when it is applied."""

import json
import sys

import pytest

from tests.advice.proof import WAYS, Prover
from tests.runtime.reports import one
from tests.support import ROOT

MAIN = ROOT / "tests/runtime/programs/main.py"
ALWAYS = {
    "file_backed_weights",
    "drop_model_pages",
    "weight_cache",
    "model_path",
    "share_between_processes",
}


@pytest.mark.parametrize(
    ("name", "size", "ways", "keys"),
    [
        (
            "mobilenet_v2",
            320,
            WAYS,
            ALWAYS
            | {
                "transient_indirection",
                "without_xnnpack",
                "trim_allocator",
                "stop_preserving_tensors",
            },
        ),
        ("sparse", 1024, WAYS[:1], {"avoid_weight_copies"}),
    ],
)
def test_each_prediction_holds(build, model, tmp_path, name, size, ways, keys):
    trials = list(Prover(build, tmp_path).trials(model(name, size), ways))
    assert [trial for trial in trials if not trial.holds] == []
    assert keys <= {trial.key for trial in trials}


@pytest.fixture
def serve(run, model, tmp_path):
    def serve(name="dense", size=32, **options):
        arguments = json.dumps({"model": model(name, size), **options})
        return run(
            sys.executable, MAIN, "remedies.serve", arguments, env={"XDG_CACHE_HOME": tmp_path}
        )

    return serve


def advice(tfmon, run, *flags):
    result = tfmon("advise", run.capture, "--json", *flags)
    return result.returncode, json.loads(result.stdout)


def test_a_remedy_that_is_in_use_or_would_not_help_is_left_out(serve, tfmon):
    _, plain = advice(tfmon, serve(compiled=True))
    keys = [remedy["key"] for remedy in plain["remedies"]]
    # A flag, the predicted savings by size, a bound, and last what saves only RSS.
    assert keys[:3] == ["file_backed_weights", "quantize_weights", "weight_cache"]
    assert keys[-1] == "drop_model_pages"
    code = one(plain["remedies"], key="weight_cache")["how"].partition("\n")[2]
    cached = serve(code=code)
    assert not {"weight_cache", "transient_indirection", "model_path"} & {
        remedy["key"] for remedy in advice(tfmon, cached)[1]["remedies"]
    }
    assert advice(tfmon, serve("chain", 10))[1]["remedies"] == []


def test_a_budget_counts_no_byte_twice(serve, tfmon):
    run, weights = serve(compiled=True), 32 << 20
    needed = run.report["working_set_bytes"]

    def within(less):
        status, result = advice(tfmon, run, "--budget", str(int(needed - less * weights)))
        return status, set(result["budget"]["keys"])

    assert within(0) == (0, set())
    # Invokes read all of a cache and none of the model's file, so only quantising helps.
    assert within(0.5) == (0, {"quantize_weights"})
    assert within(0.8)[0] == 1
    assert "No set of remedies" in tfmon("advise", run.capture, "--budget", "1 mb").stdout


def test_the_first_screen_has_the_top_remedy(serve):
    assert "Back the weights with files" in serve().first_screen
