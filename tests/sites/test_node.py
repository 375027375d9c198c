"""A site in an addon of Node's, past the frames of V8."""

import pytest

from tests.runtime.reports import one
from tests.support import in_package


def test_buffers_that_a_script_keeps(run, compiled, model):
    runtime = in_package("pyopen_wakeword", "lib/libtensorflowlite_c.so")
    flags = ("-shared", "-fPIC", str(runtime), f"-Wl,-rpath,{runtime.parent}")
    addon = compiled("addon.cc", "addon.node", *flags)
    script = f"const f = require('{addon}'), kept = []; while (kept.push(f()) < 600);"
    report = run("node", "-e", script, env={"MODEL": model("chain", 2)}).report
    leak = one(report["findings"], kind="leak_per_invoke")
    assert leak["bytes"] == pytest.approx(50_000, rel=0.05)
    assert "Classify" in leak["site"][0] and "napi_create_arraybuffer" in leak["source"]
    assert "JavaScript" in leak["evidence"] and "heap snapshot" in leak["advice"]
