"""The breakdown of RSS, against the smaps that the program read after its last invoke."""

import sys
from pathlib import Path

import pytest

from tests.runtime.reports import (
    MOBILENET_WEIGHTS,
    PACKED_WEIGHTS,
    SAMPLES,
    XNNPACK,
    assert_explained,
    one,
    select,
    total,
)


def resident(smaps, matches):
    return sum(size for name, size in smaps.items() if matches(name))


@pytest.mark.parametrize("builtin", [False, True])
@pytest.mark.parametrize("name", SAMPLES)
def test_parts_agree_with_smaps(loop, model, name, builtin):
    run = loop(name, builtin=builtin)
    smaps, breakdown = run.result["smaps"], run.report["breakdown"]
    parts, rss = breakdown["parts"], breakdown["rss_bytes"]
    assert "1 interpreter" in breakdown["moment"]
    assert rss == pytest.approx(sum(smaps.values()), rel=0.1)
    assert_explained(breakdown)
    assert breakdown["estimated_bytes"] == 0
    assert breakdown["anonymous_bytes"] * 0.98 < breakdown["pss_bytes"] <= rss
    assert min(parts.values()) >= 0
    assert parts["model_mappings"] == pytest.approx(smaps[model(name)], rel=0.02)
    python = str(Path(sys.executable).resolve())
    code = resident(
        smaps, lambda path: path == python or (".so" in path and "libtfmon" not in path)
    )
    assert parts["code_and_libraries"] == pytest.approx(code, rel=0.1)
    assert parts["tfmon"] >= 0.5 * resident(smaps, lambda path: "tfmon" in Path(path).name)


def test_mobilenet_with_xnnpack(loop):
    parts = loop("mobilenet_v2", builtin=False).report["breakdown"]["parts"]
    assert parts["model_mappings"] == pytest.approx(MOBILENET_WEIGHTS, rel=0.02)
    assert parts["delegate_setup"] == PACKED_WEIGHTS
    # The widest layer takes 112 x 112 x 16 floats to 112 x 112 x 96.
    assert 112 * 112 * 96 * 4 < parts["delegate_workspace"] < 9e6
    assert parts["arenas"] == pytest.approx(224 * 224 * 3 * 4, rel=0.03)


def test_the_workspace_is_what_a_model_adds_beyond_its_weights_and_input(program, model):
    arguments = {"model": model("mobilenet_v2")}
    bare = program("loops.growth", preload=[], **arguments).result
    parts = program("loops.growth", **arguments).report["breakdown"]["parts"]
    beyond = bare - MOBILENET_WEIGHTS - 224 * 224 * 3 * 4
    assert parts["delegate_workspace"] == pytest.approx(beyond, rel=0.1)


def test_the_runtimes_part_is_what_loading_adds_without_tfmon(program, model):
    arguments = {"model": model("chain", 50_000), "builtin": True}
    bare = program("loops.growth", preload=[], **arguments).result
    parts = program("loops.growth", **arguments).report["breakdown"]["parts"]
    # A tensor and a node take 280 bytes, and their many small arrays more headers than contents.
    assert parts["runtime"] > 50_000 * 280
    added = ("runtime", "kernel_state", "allocator_overhead", "allocator_free")
    assert sum(parts[key] for key in added) == pytest.approx(bare, rel=0.1)


def test_what_a_kernel_keeps_is_kernel_state(program, model, build):
    library = build.file("tests/runtime/libprobe_op.so")
    arguments = {"model": model("custom"), "invokes": 2000, "kept_per_invoke": 3000}
    run = program("probe.run", library=library, keeping_invokes=2000, **arguments)
    parts = run.report["latest_breakdown"]["parts"]
    assert parts["kernel_state"] == pytest.approx(2000 * 3000, rel=0.01)


def test_dynamic_tensors_are_as_large_as_their_shapes(program, model):
    run = program("loops.describe", model=model("dynamic_where"), builtin=True)
    # WHERE gives two int64 for each, and UNIQUE 500 int32.
    expected = run.result["inputs_above_half"] * 16 + 500 * 4
    assert run.report["breakdown"]["parts"]["dynamic_tensors"] == pytest.approx(expected, abs=100)


def test_model_from_a_buffer_is_the_applications(loop):
    breakdown = loop("mobilenet_v2", builtin=False, as_buffer=True).report["breakdown"]
    mapped = loop("mobilenet_v2", builtin=False).report["breakdown"]
    assert breakdown["parts"]["model_mappings"] == 0
    more = breakdown["parts"]["application_heap"] - mapped["parts"]["application_heap"]
    assert more == pytest.approx(MOBILENET_WEIGHTS, rel=0.05)


def test_untouched_arena_is_reserved_and_not_resident(program, model):
    side = 512
    report = program("loops.loop", model=model("conv", side), invokes=0, builtin=True).report
    assert report["breakdown"]["reserved"]["arenas"] > 11 * side * side * 16 * 4
    # At most the output, which the program reads.
    assert report["breakdown"]["parts"]["arenas"] < 2 * side * side * 16 * 4


def test_weight_cache_counts_as_delegate_setup(program, model, tmp_path):
    cache = tmp_path / "weights.cache"
    for _ in ["writes the cache", "reads it"]:
        run = program(
            "compiled.classify", model=model("mobilenet_v2"), invokes=3, weight_cache=cache
        )
        parts = run.report["breakdown"]["parts"]
        assert parts["delegate_setup"] == pytest.approx(run.result["smaps"][str(cache)], rel=0.1)
        assert_explained(run.report["breakdown"])
        delegate = select(run.report["ops"], name=XNNPACK)
        # XNNPACK maps a new cache in its prepare, and an old one when it is created.
        mappers = [*delegate, one(run.report["owners"], kind="runtime")]
        assert total(mappers, "mapped_bytes") >= cache.stat().st_size
        assert total(select(delegate, phase="init"), "bytes_at_peak") < 2e6
