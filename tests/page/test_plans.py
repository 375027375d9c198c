"""The pictures of each plan, and of each model's weights."""

import math

import pytest
from selenium.webdriver import ActionChains
from selenium.webdriver.support.select import Select

from tests.page.page import figure, shown_as

# Of the canvas, in pixels.
LEFT, RIGHT, TOP, BOTTOM, LABELS = 62, 8, 20, 280, 290
COLOUR_AT = """
const [canvas, x, y] = arguments;
const pen = new OffscreenCanvas(1, 1).getContext("2d");
pen.drawImage(canvas, -x, -y);
return [...pen.getImageData(0, 0, 1, 1).data];
"""
ORANGE = [0xF0, 0xA5, 0x31, 0xFF]


def place_of(canvas, step, steps, y):
    return round(LEFT + (step + 0.4) / steps * (canvas.size["width"] - LEFT - RIGHT)), round(y)


def point(page, canvas, x, y):
    page.point_at(canvas).perform()
    offset = (x - canvas.size["width"] // 2, y - canvas.size["height"] // 2)
    return ActionChains(page.browser, duration=0).move_to_element_with_offset(canvas, *offset)


def lines_at(page, canvas, *place):
    point(page, canvas, *place).perform()
    return page.texts("#tooltip div")


def test_tensors_are_drawn_at_their_offsets_with_names_on_hover(open_page, infer):
    run = infer("fused")
    plan = run.report["plans"][0]
    page = open_page(run.capture)
    canvas = page.find("#plans canvas")
    assert "fullest at CONV_2D_4" in page.text("#plans .explanation")
    assert [tensor["tensor"] for tensor in plan["tensors"]] == ["active", "deep"]
    for tensor in plan["tensors"]:
        middle = (tensor["offset"] + tensor["bytes"] / 2) / plan["bytes"]
        place = place_of(canvas, 2, 4, BOTTOM - middle * (BOTTOM - TOP))
        assert page.browser.execute_script(COLOUR_AT, canvas, *place) == ORANGE
        name, size, _ = lines_at(page, canvas, *place)
        assert (name, figure(size)) == (tensor["tensor"], shown_as(tensor["bytes"]))

    Select(page.find("#plans select")).select_by_index(1)
    assert lines_at(page, canvas, *place_of(canvas, 0, 1, BOTTOM - 20))[0] in ("image", "y")


def test_one_of_ten_thousand_tensors_can_be_reached(open_page, infer):
    page = open_page(infer("chain", "--builtin", "--invokes", 1, size=10_000).capture)
    canvas = page.find("#plans canvas")
    middle = (canvas.size["width"] + LEFT - RIGHT) // 2
    for _ in range(6):
        point(page, canvas, middle, LABELS).click().perform()
    steps = [lines_at(page, canvas, *place_of(canvas, step, 8, LABELS))[0] for step in (0, 7)]
    first, last = (int(label.split("_")[1]) for label in steps)
    assert last == first + 7 and abs(first - 5000) < 20


BAR_HEIGHT = """
const [canvas, x] = arguments;
const pen = new OffscreenCanvas(1, canvas.height).getContext("2d");
pen.drawImage(canvas, -x, 0);
const { data } = pen.getImageData(0, 0, 1, canvas.height);
return data.filter((red, at) => at % 4 === 0 && red === 0x1e && data[at + 1] === 0xa5).length;
"""


def test_light_layers_can_be_read_beside_a_heavy_one(open_page, infer):
    run = infer("mobilenet_v2", "--invokes", 1)
    layers = [layer for layer in run.report["layers"] if layer["weights_bytes"] >= 1000]
    page = open_page(run.capture)
    canvas = page.find("#weights canvas")
    sizes = [layer["packed_bytes"] for layer in layers]
    assert max(sizes) > 1000 * min(sizes)
    # The scale is 150 pixels high, and runs from 100 B to the next power of ten.
    decades = math.ceil(math.log10(max(sizes))) - 2
    for size in (min(sizes), max(sizes)):
        layer = layers[sizes.index(size)]
        x, y = place_of(canvas, sizes.index(size) + 0.22, len(layers), 100)
        height = page.browser.execute_script(BAR_HEIGHT, canvas, x)
        assert height == pytest.approx(150 * (math.log10(size) - 2) / decades, abs=2)
        label, *_, stored, packed = lines_at(page, canvas, x, y)
        assert label == f"{layer['name']}_{layer['node']}"
        assert (figure(stored), figure(packed)) == (
            shown_as(layer["weights_bytes"]),
            shown_as(size),
        )
