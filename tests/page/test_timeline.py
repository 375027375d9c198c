"""Zooming with the mouse, and timelines that are thinned or incomplete."""

import re
import sys

import pytest
from selenium.webdriver.support.wait import WebDriverWait

from tests.fuzz import directory
from tests.page.page import figure, shown_as
from tests.support import MODELS

KEPT, BORROWED = 3_000_000, 50_000_000  # By spike.c.


def test_drag_zooms_and_double_click_returns(open_page, where_run):
    page = open_page(where_run.capture)
    whole, plot = page.time_in_view, page.find(".plot .frame")
    page.point_at(plot, -100).click_and_hold().move_by_offset(300, 0).release().perform()
    assert page.time_in_view == pytest.approx(whole * 300 / plot.rect["width"], rel=0.02)

    def time_at_the_centre():
        return figure(page.tooltip(plot).split(" at ")[1])

    zoomed, before = page.time_in_view, time_at_the_centre()
    strip = page.find(".strip .frame")
    page.point_at(strip, 50).click_and_hold().move_by_offset(-300, 0).release().perform()
    assert page.time_in_view == shown_as(zoomed)
    assert before - time_at_the_centre() == pytest.approx(zoomed, rel=0.05)

    page.control_scroll(plot, -40)
    WebDriverWait(page.browser, 30).until(lambda _: page.time_in_view < zoomed * 0.9)
    page.point_at(plot).double_click().perform()
    assert page.time_in_view == whole


def test_clicking_spans_leads_to_an_op(open_page, where_run):
    page = open_page(where_run.capture)
    page.press("#timeline", "Ops")
    before = page.time_in_view
    ops = [box for box in page.find_all(".spans .box:not(.plain)") if box.rect["width"] > 3]
    page.point_at(max(ops, key=lambda box: box.rect["width"])).click().perform()
    assert page.time_in_view < before
    widest = max(page.find_all(".spans .box:not(.plain)"), key=lambda box: box.rect["width"])
    label, duration = page.tooltip(widest).splitlines()
    assert re.fullmatch(r"\w+_\d+", label)
    # The view is the span and a twentieth on each side.
    assert figure(duration) * 1.1 == pytest.approx(page.time_in_view, rel=0.02)


@pytest.mark.parametrize(
    ("hidden", "left"),
    [(("Heap", "Arenas"), "dynamic"), (("Heap", "Dynamic tensors"), "arena")],
)
def test_each_allocator_reaches_its_peak(open_page, infer, hidden, left):
    run = infer("while_growing", "--builtin", "--invokes", 2, env={"TFMON_EVENT_MIN_BYTES": "1K"})
    page = open_page(run.capture)
    for title in hidden:
        page.press("#timeline", title)
    assert page.highest_in_view == shown_as(run.report["allocators"][left]["peak_bytes"])


# The share of the chart's frame that is painted in some colour, and not in grey.
COLOURED_SHARE = """
  const done = arguments[1];
  const bytes = Uint8Array.from(atob(arguments[0]), (letter) => letter.charCodeAt(0));
  createImageBitmap(new Blob([bytes])).then((bitmap) => {
    const context = new OffscreenCanvas(bitmap.width, bitmap.height).getContext("2d");
    context.drawImage(bitmap, 0, 0);
    const { data } = context.getImageData(0, 0, bitmap.width, bitmap.height);
    const coloured = data.filter((red, at) => at % 4 === 0 && Math.abs(red - data[at + 2]) > 60);
    done(coloured.length / (data.length / 4));
  });
"""


def test_the_chart_paints_the_live_bytes(open_page, spike):
    page = open_page(spike(10_000, EVENT_MIN_BYTES=0, BUFFER_EVENTS=1024))
    frame = page.find(".plot .frame")
    page.hide_lines()
    # The events are of the run's last moments alone.
    page.press("#timeline", "Ops")

    def coloured_share():
        return page.browser.execute_async_script(COLOURED_SHARE, frame.screenshot_as_base64)

    # The heap is level, and the scale ends 3% above it.
    known_share = 1 - page.find(".unknown").rect["width"] / frame.rect["width"]
    assert coloured_share() == pytest.approx(known_share / 1.03, abs=0.02)
    page.press("#timeline", "Heap")
    WebDriverWait(page.browser, 30).until(lambda _: coloured_share() == 0)


def test_thinning_keeps_an_instant_peak(open_page, spike):
    pairs = 300_000
    page = open_page(spike(pairs, EVENT_MIN_BYTES=0, BUFFER_FULL="grow"))
    points, spans = page.texts("#timeline .remark")
    assert re.match(r"Thinned to [\d,]+ of 6\d\d,\d\d\d points", points)
    assert re.match(rf"Thinned to [\d,]+ of {pairs + 1:,} spans", spans)
    assert page.path.stat().st_size < 3_000_000
    assert page.highest_in_view == shown_as(KEPT + BORROWED)
    page.press("#timeline", "Peak")
    assert "Allocated by step: 50.0 MB" in page.tooltip(page.find(".peak i"))


def test_wrapped_buffer_starts_from_the_live_total(open_page, spike):
    page = open_page(spike(10_000, EVENT_MIN_BYTES=0, BUFFER_EVENTS=1024))
    assert re.match(r"The oldest [\d,]+ events were overwritten", page.text("#timeline .remark"))
    assert page.highest_in_view == shown_as(KEPT)
    plot = page.find(".plot .frame")
    page.point_at(plot, 1 - int(plot.rect["width"] / 2)).perform()
    assert [line.split()[0] for line in page.texts("#tooltip div")] == ["At", "Footprint:", "RSS:"]
    assert "were not kept" in page.text(".unknown")
    page.press("#timeline", "Ops")
    assert figure(page.tooltip(plot)) == shown_as(KEPT)
    assert "peak of 53.0 MB fell outside these events" in page.text("#timeline")


RISE_AND_FALL = """
import mmap, sys
import infer
interpreter = infer.load(sys.argv[1], builtin=True)
for megabytes in (10, 90, 30):
    with mmap.mmap(-1, megabytes * 1_000_000, mmap.MAP_PRIVATE | mmap.MAP_POPULATE):
        for _ in range(20):
            interpreter.invoke()
            resident = int(open("/proc/self/statm").read().split()[1]) * mmap.PAGESIZE
        print(resident)
"""


def test_the_lines_follow_the_kernel_where_no_event_was_kept(open_page, run):
    env = {"PYTHONPATH": MODELS, "TFMON_BUFFER_EVENTS": 64, "TEST_CLOCK_STEP": 100_000}
    finished = run(sys.executable, "-c", RISE_AND_FALL, MODELS / "dynamic_where.tflite", env=env)
    low, high, middle = map(int, finished.stdout.split())
    page = open_page(finished.capture)
    assert page.time_in_view == pytest.approx(finished.report["seconds"] * 1e9, rel=0.02)
    lines = page.browser.execute_script(
        "return JSON.parse(document.querySelector('#data').textContent).processes[0].lines"
    )
    resident, footprint = ([level for _, level in lines[key]] for key in ("rss", "footprint"))
    later = iter(resident)
    for level in (low, high, middle):
        assert any(abs(drawn - level) < 5e6 for drawn in later), (level, resident)
    assert resident[-1] < high - 50e6
    assert max(footprint) == finished.report["footprint_bytes"]
    peaks = [button.get_attribute("data-peak") for button in page.find_all(".legend button")]
    assert list(map(figure, peaks[:2])) == [shown_as(max(footprint)), shown_as(max(resident))]


def test_gaps_are_announced(open_page, spike):
    capture = spike(10)
    assert "has gaps" not in open_page(capture).text("#timeline")
    # Only a capture of format 3 can have gaps.
    process, *others = directory.read(directory.plain(capture.read_bytes()))
    has_rested, known_one = 1272, (1 << 63 | 1).to_bytes(8, "little")
    process.data = process.data[:has_rested] + known_one + process.data[has_rested + 8 :]
    capture.write_bytes(directory.seal([process, *others]))
    assert open_page(capture).text("#timeline .remark").startswith("The timeline has gaps")


def test_dropped_events_and_no_events(open_page, spike):
    page = open_page(spike(10_000, EVENT_MIN_BYTES=0, BUFFER_EVENTS=1024, BUFFER_FULL="drop"))
    assert re.match(r"The newest [\d,]+ events were dropped", page.text("#timeline .remark"))
    page = open_page(spike(10, BUFFER_EVENTS=0))
    assert "Events were off" in page.text("#timeline")
    assert page.texts("#timeline .legend button") == ["Footprint", "RSS"]
