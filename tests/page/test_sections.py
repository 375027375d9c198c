"""The page's figures against `tfmon report --json` of the same capture, and against arithmetic."""

import json
import re
import signal
import sys

import pytest

from tests.page.page import figure, shown_as
from tests.support import ROOT


def count(text):
    return int(text.replace(",", ""))


def test_header_and_findings_come_first(open_page, where_run):
    page, report = open_page(where_run.capture), where_run.report
    assert page.text("#ended") == "exited"
    assert "1 interpreter · 20 invokes" in page.text("#facts")
    footprint, working_set, peak, live, allocations = page.texts(".tile b")[:5]
    assert figure(footprint) == shown_as(report["footprint_bytes"])
    assert figure(working_set) == shown_as(report["working_set_bytes"])
    assert figure(peak) == shown_as(report["total"]["peak_bytes"])
    assert figure(live) == shown_as(report["total"]["live_bytes"])
    assert count(allocations) == report["total"]["allocations"]

    assert page.find("section").get_attribute("id") == "findings"
    finding = report["findings"][0]
    assert figure(page.text(".finding h3")) == shown_as(finding["bytes"])
    label = f"{finding['name']}_{finding['node']}"
    page.press("#findings", label)
    assert [row["Op_node"] for row in page.rows("#ops")] == [label]


def test_breakdown_shows_every_resident_part(open_page, where_run):
    page, breakdown = open_page(where_run.capture), where_run.report["breakdown"]
    assert figure(page.text("#breakdown h2 small")) == shown_as(breakdown["rss_bytes"])
    for key, resident in breakdown["parts"].items():
        if resident:
            assert figure(page.text(f"[data-part={key}] .figure")) == shown_as(resident)
    widest = max(page.find_all(".stack div"), key=lambda part: part.rect["width"])
    assert figure(page.tooltip(widest)) == shown_as(max(breakdown["parts"].values()))


def test_op_table_sorts_searches_and_groups(open_page, where_run):
    page = open_page(where_run.capture)
    ops = [op for op in where_run.report["ops"] if op["name"] == "UNIQUE"]
    busiest = max(ops, key=lambda op: op["allocations"])
    page.search("#ops", " unique ")
    page.press("#ops", "Allocs")
    rows = page.rows("#ops")
    counts = sorted(op["allocations"] for op in ops)
    assert [count(row["Allocs"]) for row in rows] == counts[::-1]
    assert (rows[0]["Op_node"], rows[0]["Calls"]) == (f"UNIQUE_{busiest['node']}", "20")
    assert figure(rows[0]["Tensor bytes"]) == shown_as(busiest["tensor_bytes"])

    page.press("#ops", "Allocs")
    assert [count(row["Allocs"]) for row in page.rows("#ops")] == counts
    page.press("#ops", "By type")
    assert [count(row["Allocs"]) for row in page.rows("#ops")] == [sum(counts)]
    page.search("#ops", "no such op")
    assert page.text("#ops .count") == "Nothing matches."


@pytest.mark.parametrize("table", ["allocators", "peak", "tensors", "models"])
def test_a_table_has_the_logs_cells(open_page, tfmon, where_run, table):
    log = tfmon("report", "--table", table, "--limit", 4, "--width", 400, where_run.capture).stdout
    lines = [re.split(" {2,}", line.strip()) for line in log.splitlines() if "... and" not in line]
    rows = open_page(where_run.capture).rows(f"#{table}")[:4]
    headings = [heading for heading in rows[0] if heading in lines[1]]
    assert headings == lines[1]
    assert [[row[name] for name in headings if row[name]] for row in rows] == lines[2:]


def test_fifty_thousand_nodes(open_page, infer):
    page = open_page(infer("chain", "--builtin", "--invokes", 2, size=50_000).capture)
    assert page.path.stat().st_size < 20_000_000
    assert len(page.texts("*")) < 5_000
    page.search("#ops", "invoke")
    page.press("#ops", "Op_node")
    assert page.text("#ops .count") == "1 to 15 of 50,000 rows"
    page.press("#ops", "Next")
    assert page.rows("#ops")[0]["Op_node"] == "COS_31"  # COS is at the odd nodes.
    page.search("#ops", "sin_49998")
    assert [(row["Op_node"], row["Calls"]) for row in page.rows("#ops")] == [("SIN_49998", "2")]


def test_tensors(open_page, infer, where_run):
    page = open_page(infer("wide", "--builtin", size=4096).capture)
    largest = page.rows("#arena-tensors")[0]
    assert (largest["Tensor"], largest["Shape"]) == ("hidden", "[64,4096]")
    assert figure(largest["Size"]) == shown_as(64 * 4096 * 4)

    page = open_page(where_run.capture)
    page.press("#tensors", "Largest")
    largest = page.rows("#tensors")[0]
    rows, columns = map(int, re.findall(r"\d+", largest["Shape"]))
    assert largest["Op"].startswith("WHERE") and columns == 2
    assert figure(largest["Largest"]) == shown_as(rows * columns * 8)


def test_flame_graph(open_page, spike):
    assert "TFMON_STACKS" in open_page(spike(10, SITES="off")).text("#stacks")
    page = open_page(spike(10))
    assert figure(page.tooltip(page.labelled("#stacks .box", "BorrowFiftyMegabytes"))) == 50e6
    page = open_page(spike(10, STACKS="1M"))
    borrow = page.labelled("#stacks .box", "BorrowFiftyMegabytes")
    whole = page.labelled("#stacks .box", "all").rect["width"]
    assert figure(page.tooltip(borrow)) == 50e6
    assert borrow.rect["width"] / whole == pytest.approx(50 / 53, abs=0.005)

    page.point_at(page.labelled("#stacks .box", "KeepThreeMegabytes")).click().perform()
    assert page.labelled("#stacks .box", "KeepThreeMegabytes").rect["width"] == whole
    assert "BorrowFiftyMegabytes" not in page.texts("#stacks .box")
    page.point_at(page.labelled("#stacks .box", "all")).click().perform()
    page.search("#stacks", "fifty")
    assert page.texts("#stacks .box:not(.dimmed)") == ["BorrowFiftyMegabytes"]

    def is_main_above():
        main, callee = (
            page.labelled("#stacks .box", name) for name in ("main", "BorrowFiftyMegabytes")
        )
        return main.rect["y"] < callee.rect["y"]

    assert not is_main_above()
    page.press("#stacks", "Outermost first")
    assert is_main_above()
    page.press("#stacks", "Live")
    assert figure(page.text("#stacks h2 small")) == 3e6


def test_killed_run(open_page, spike):
    page = open_page(spike(10, "kill", status=-signal.SIGKILL))
    assert page.text("#ended") == "killed or ended unseen"
    assert re.search(r"Thread \d+ was in doomed", page.text("#notices"))
    assert "Leaks: unknown" in page.text("#findings")


def test_the_hooks_do_not_count_interpreters(open_page, play):
    page = open_page(play("subgraph_begin 0 main; op_begin ADD 0 0; op_end; subgraph_end").capture)
    assert page.text("#facts").split(" · ")[2:] == ["1 invoke"]


def test_running_process(open_page, run):
    process = run.start("sh", "-c", "echo ready; read line")
    assert process.process.stdout.readline() == "ready\n"
    page = open_page(process.capture)
    assert page.text("#ended") == "running"
    assert "Live now" in page.text("#tiles")


def test_truncated_capture(open_page, where_run, tmp_path):
    whole, half = where_run.capture.read_bytes(), tmp_path / "half.tfmon"
    half.write_bytes(whole[: len(whole) // 2])
    page = open_page(half)
    assert "Partial report" in page.text("#notices")
    assert "Page by tfmon" in page.text("footer")  # The last thing drawn.


def test_notes_are_shown(open_page, infer):
    run = infer("tiny_ops", env={"TFMON_ATTACH": "off"})
    page = open_page(run.capture)
    assert run.report["notes"]
    # What other processes do to the cgroup can bring this one at any time.
    shown = [text for text in page.texts("#notices p") if not text.startswith("Beyond the RSS")]
    assert shown == [note["text"] for note in run.report["notes"]]


def test_hostile_names_stay_text(open_page, infer, spike):
    markup = '=1+1,"</script><img src=x onerror=alert(1)>'
    page = open_page(infer("hostile", "--builtin").capture)
    for table in ("#tensors", "#arena-tensors"):
        assert any(row["Tensor"].startswith(markup + r"\x1b[31m\n") for row in page.rows(table))
    assert page.find_all("img") == []

    page = open_page(spike(1, STACKS="1M"))
    name = markup + r"<!--<script>\x1b[31m\n\xff"
    assert name in [row["Owner"] for row in page.rows("#owners")]
    assert page.tooltip(page.labelled("#stacks .box", name)).startswith(name)
    assert page.find_all("img") == []
    assert page.path.read_text("utf-8").count("</script") == 2


def test_page_stands_alone(open_page, where_run):
    page = open_page(where_run.capture)
    assert page.browser.execute_script("return performance.getEntriesByType('resource')") == []
    assert page.find_all("[src], link, [href]:not([href^='#'])") == []
    source = page.path.read_text("utf-8")
    assert "Bokeh Contributors" in source and "Redistribution and use in source" in source


def luminance(colour):
    """As WCAG 2 defines it."""
    channels = [int(value) / 255 for value in re.findall(r"\d+", colour)[:3]]
    linear = [c / 12.92 if c <= 0.04045 else ((c + 0.055) / 1.055) ** 2.4 for c in channels]
    return 0.2126 * linear[0] + 0.7152 * linear[1] + 0.0722 * linear[2]


TEXT_COLOURS = """
  const behind = (one) => {
    const colour = getComputedStyle(one).backgroundColor;
    return colour.startsWith("rgba") ? behind(one.parentElement) : colour;
  };
  return [...document.querySelectorAll("body :not(script)")]
    .filter((one) => one.firstChild?.nodeType === Node.TEXT_NODE)
    .map((one) => [getComputedStyle(one).color, behind(one)]);
"""


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_text_is_legible(open_page, where_run, scheme):
    page = open_page(where_run.capture, scheme)
    page.press("#timeline", "Highest")

    def is_dark():
        return luminance(page.find("body").value_of_css_property("background-color")) < 0.5

    assert is_dark() == (scheme == "dark")
    pairs = set(map(tuple, page.browser.execute_script(TEXT_COLOURS)))
    assert len(pairs) > 3
    for colours in pairs:
        darker, lighter = sorted(map(luminance, colours))
        assert (lighter + 0.05) / (darker + 0.05) >= 4.5, colours
    page.press("nav", "Light / dark")
    assert is_dark() != (scheme == "dark")


def test_a_folder_leads_with_its_workers_and_has_the_remedies(open_page, run, model):
    arguments = json.dumps({"model": model("dense"), "count": 2, "is_shared": False})
    program = ROOT / "tests/runtime/programs/main.py"
    page = open_page(run(sys.executable, program, "remedies.workers", arguments).output)
    assert page.texts("main > section h2")[0].startswith("One run of 3 processes")
    assert len(page.rows("#workers")) == 3
    assert "Pack the weights once for all the workers" in page.text("#remedies")
