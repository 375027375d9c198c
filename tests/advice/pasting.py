"""Compares a host that has a snippet pasted in, or a flag set, with the host as it was."""

import pytest

from tests.advice.hosts import THREADS, retrain

SAME_OUTPUTS = {"file_backed_weights", "weight_cache", "transient_indirection", "drop_model_pages"}


def assert_the_same(host, remedy, plain):
    pasted = host.run(remedy)
    assert "no weight cache" not in pasted["stderr"] and "tfmon:" not in pasted["stderr"]
    if remedy["key"] == "without_xnnpack":
        assert pasted["largest_values"] == pytest.approx(plain["largest_values"], rel=1e-3)
        assert "XNNPACK" in plain["stderr"] and "XNNPACK" not in pasted["stderr"]
        assert f"threads={THREADS})" in remedy.code
    else:
        assert (pasted["outputs"], pasted["threads"]) == (plain["outputs"], plain["threads"])
    return pasted


def check_snippets(host, keys):
    """Also that each saves what it says, and still does right by a retrained model."""
    remedies, plain = host.advise(), host.run()
    assert keys <= remedies.keys() and plain["threads"] == THREADS
    for key in keys:
        remedy = remedies[key]
        assert remedy["models"] == [0]
        for _ in range(2 if key == "weight_cache" else 1):
            pasted = assert_the_same(host, remedy, plain)
        for figure in ("rss", "anonymous"):
            promised, saved = remedy[f"saves_{figure}_bytes"], plain[figure] - pasted[figure]
            assert remedy["at_most"] or saved > 0.85 * promised - 1e6, (key, figure)
    retrain(host.models[0])
    retrained = host.run()
    assert retrained["outputs"] != plain["outputs"]
    for key in keys:
        assert_the_same(host, remedies[key], retrained)
