"""The page's figures against `tfmon report --json` of the same capture, and against arithmetic."""

import json
import re
import signal
import sys

import pytest
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.support.select import Select

from tests.page.page import figure, shown_as
from tests.support import ROOT


def count(text):
    return int(text.replace(",", ""))


def words_of(text):
    """Without the bars and the curves that the log draws with characters."""
    return re.sub(r"#+|Memory held: .*", "", text).split()


def test_the_logs_four_answers_are_on_top_of_a_short_page(open_page, where_run, tfmon):
    page = open_page(where_run.capture)
    assert page.text("#ended") == "exited"
    assert "built 1 interpreter and ran 20 invokes" in page.text("#facts")
    log = tfmon("report", "--table", "summary", "--width", 400, where_run.capture).stdout
    questions = re.findall(r"^\w.*\?$", log, re.MULTILINE)
    assert page.texts(".answer h2") == questions and len(questions) == 4
    shown = log[log.index(questions[0]) :].split("\nNote:")[0]
    shown = shown.replace("'tfmon advise'", "The tab Advice")
    assert words_of(page.text("#answers")) == words_of(shown)
    assert figure(page.text(".answer p")) == shown_as(where_run.report["footprint_bytes"])
    assert page.find("nav").rect["y"] < 750
    assert page.find("body").rect["height"] < 1600


def test_one_tab_shows_at_a_time_and_arrows_move_between_them(open_page, where_run):
    page = open_page(where_run.capture)
    titles = page.texts("nav button")
    assert titles == ["Timeline", "Advice", "Memory", "Your code", "Models", "Ops"]
    for title in titles[1:] + titles[:1]:
        page.find("nav [aria-selected=true]").send_keys(Keys.ARROW_RIGHT)
        page.wait_until_drawn()
        panels = [panel for panel in page.find_all(".panel") if panel.is_displayed()]
        assert [panel.get_attribute("aria-label") for panel in panels] == [title]


def test_a_finding_links_to_its_op(open_page, where_run):
    page, report = open_page(where_run.capture), where_run.report
    finding = report["findings"][0]
    assert figure(page.text("#findings h3")) == shown_as(finding["bytes"])
    label = f"{finding['name']}_{finding['node']}"
    page.press("#findings", label)
    assert page.text("nav [aria-selected=true]") == "Ops"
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
    assert re.search(r"Thread \d+ was in doomed", page.text(".answer"))
    assert "That is unknown" in page.answer("Does it grow?").text


def test_the_hooks_do_not_count_interpreters(open_page, play):
    page = open_page(play("subgraph_begin 0 main; op_begin ADD 0 0; op_end; subgraph_end").capture)
    assert page.text("#facts").split(" · ")[2:] == ["It ran 1 invoke."]


def test_running_process(open_page, run):
    process = run.start("sh", "-c", "echo ready; read line")
    assert process.process.stdout.readline() == "ready\n"
    page = open_page(process.capture)
    assert page.text("#ended") == "running"
    assert "still running" in page.text("#warnings")


def test_truncated_capture(open_page, where_run, tmp_path):
    whole, half = where_run.capture.read_bytes(), tmp_path / "half.tfmon"
    half.write_bytes(whole[: len(whole) // 2])
    page = open_page(half)
    assert "Partial report" in page.text("#warnings")
    assert "Page by tfmon" in page.text("footer")


def test_notes_are_shown(open_page, infer):
    run = infer("tiny_ops", env={"TFMON_ATTACH": "off"})
    page = open_page(run.capture)
    assert run.report["notes"]
    assert page.texts("#notes p") == [note["text"] for note in run.report["notes"]]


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
    page.press("#timeline", "Peak")
    for title in page.texts("nav button"):
        page.press("nav", title)
        page.wait_until_drawn()

    def is_dark():
        return luminance(page.find("body").value_of_css_property("background-color")) < 0.5

    assert is_dark() == (scheme == "dark")
    pairs = set(map(tuple, page.browser.execute_script(TEXT_COLOURS)))
    assert len(pairs) > 3
    for colours in pairs:
        darker, lighter = sorted(map(luminance, colours))
        assert (lighter + 0.05) / (darker + 0.05) >= 4.5, colours
    page.press("header", "Light / dark")
    assert is_dark() != (scheme == "dark")


def test_remedies_have_their_code_or_flag_and_their_whole_cost(open_page, infer, tfmon):
    run = infer("mobilenet_v2", "--invokes", 1)
    remedies = json.loads(tfmon("advise", "--json", run.capture).stdout)["remedies"]
    assert {remedy["is_flag"] for remedy in remedies} == {True, False}
    cards = open_page(run.capture).texts("#remedies .remedy")
    for remedy, card in zip(remedies, cards, strict=True):
        how, _, code = remedy["how"].partition("\n")
        assert how in card and code in card and f"Cost: {remedy['cost']}" in card
        if remedy["is_flag"]:
            assert re.search(rf"tfmon run --apply {remedy['key']} .*\n.*infer.py", card)
        if remedy["saves_footprint_bytes"]:
            assert figure(card.split(remedy["key"])[1]) == shown_as(remedy["saves_footprint_bytes"])


def test_a_folder_has_the_whole_run_and_each_process(open_page, run, model, tfmon):
    arguments = json.dumps({"model": model("dense"), "count": 2, "is_shared": False})
    program = ROOT / "tests/runtime/programs/main.py"
    folder = run(sys.executable, program, "remedies.workers", arguments).output
    page = open_page(folder)
    assert "3 processes together" in page.text(".answer p")
    assert "Pack the weights once for all the workers" in page.text("#remedies")
    reports = {one["pid"]: one for one in json.loads(tfmon("report", "--json", folder).stdout)}
    for place, pid in enumerate(int(row["Pid"]) for row in page.rows("#workers")):
        page.point_at(page.find_all("#workers td button")[place]).click().perform()
        page.wait_until_drawn()
        assert page.text("#facts").startswith(f"pid {pid} ")
        footprint = page.find("#timeline .legend button").get_attribute("data-peak")
        assert figure(footprint) == shown_as(reports.pop(pid)["footprint_bytes"])
    assert not reports

    choice = Select(page.find("#process-choice"))
    choice.select_by_index(0)
    page.wait_until_drawn()
    assert re.search(r"pid \d+", choice.options[0].text)[0] in page.text("#facts")


def test_a_snapshot_has_no_tab_for_what_it_cannot_know(open_page, run, tfmon, tmp_path):
    script = "kept = b'x' * 40_000_000; print('ready', flush=True); input()"
    process = run.start(sys.executable, "-c", script, preload=[])
    assert process.process.stdout.readline() == "ready\n"
    assert tfmon("inspect", process.pid, "-o", tmp_path / "now.tfmon").returncode == 0
    page = open_page(tmp_path / "now.tfmon")
    assert len(page.texts(".answer")) == 4
    assert {"Timeline", "Your code", "Ops"}.isdisjoint(page.texts("nav button"))
    assert figure(page.rows("#blocks")[0]["Size"]) == shown_as(40e6)
