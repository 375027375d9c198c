"""The page of a snapshot, which has no timeline, counts or stacks."""

import json
import sys

from tests.page.page import figure, shown_as
from tests.support import ROOT


def test_shows_a_snapshot_without_inventing_figures(open_page, run, tfmon, model, tmp_path):
    arguments = json.dumps({"models": [model("conv")]})
    main = ROOT / "tests/runtime/programs/main.py"
    program = run.start(sys.executable, main, "inspected.holding", arguments, preload=[])
    assert program.process.stdout.readline()
    capture = tmp_path / "snapshot.tfmon"
    report = json.loads(tfmon("inspect", program.pid, "-o", capture, "--json").stdout)
    page = open_page(capture)
    assert "It has 1 interpreter alive, for 1 model." in page.text("#facts")
    assert figure(page.text(".answer p")) == shown_as(report["footprint_bytes"])
    assert "arenas of conv.tflite" in page.text("#blocks")
    everything = page.find("body").get_attribute("innerText")
    assert not {"null", "NaN", "undefined"} & set(everything.split())
