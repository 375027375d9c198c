"""The results as the Markdown tables of docs/performance.md."""

import operator
from collections.abc import Callable
from statistics import median, quantiles

from tests.bench.driver.measure import Result
from tests.bench.driver.tools import TOOLS
from tests.bench.driver.workloads import MB, Figure

NOT_RUN = "–"
MARKS = {kind.name: kind.mark for kind in TOOLS}
LEGEND = {"†": "takes a stack for every block", "‡": "samples, and has an allocator of its own"}


def ratio_text(ratio: float) -> str:
    digits = 2 if ratio < 10 else 1 if ratio < 100 else 0
    return f"{ratio:.{digits}f}"


def time_text(nanoseconds: float) -> str:
    for unit, scale in (("s", 1e9), ("ms", 1e6), ("µs", 1e3)):
        if nanoseconds >= scale * 0.9995:
            return f"{nanoseconds / scale:.3g} {unit}"
    return f"{nanoseconds:.3g} ns"


def with_spread(values: list[float], text: Callable[[float], str], unit: str) -> str:
    """The median, and the quartiles."""
    if len(values) < 2:
        return f"{text(values[0])}{unit}" if values else NOT_RUN
    low, middle, high = quantiles(values, method="inclusive")
    return f"{text(middle)}{unit} ({text(low)}–{text(high).lstrip('+')})"


def mean_cell(result: Result, tool: str) -> str:
    workload = result.workload
    own = result.figures.get(tool)
    if not own:
        return result.absent.get(tool, NOT_RUN)
    is_bytes = workload.figure in (Figure.RESIDENT_BYTES, Figure.WRITTEN_BYTES)
    if tool == "bare" or workload.figure is Figure.WRITTEN_BYTES:
        return f"{median(own) / MB:.3g} MB" if is_bytes else time_text(median(own))
    # Each figure is compared with the bare one of the same round.
    compare = operator.sub if workload.shows_difference else operator.truediv
    costs = list(map(compare, own, result.figures.get("bare", [])))
    if not workload.shows_difference:
        return with_spread(costs, ratio_text, "×")
    return with_spread(costs, lambda cost: f"{cost / 1e6:+.1f}", " MB" if is_bytes else " ms")


def cell(result: Result, tool: str) -> str:
    """A round's longest pause can be the machine's, so the cell has their median."""
    text = mean_cell(result, tool)
    if result.workload.figure is Figure.TURNS and tool in result.figures:
        text += f"; {time_text(median(result.longest[tool]))}"
    return text


def markdown(header: list[str], rows: list[list[str]]) -> str:
    if not rows:
        return ""
    lines = [f"| {' | '.join(line)} |\n" for line in [header, *rows]]
    return lines[0] + "|---" * len(header) + "|\n" + "".join(lines[1:]) + "\n"


def cost_table(results: list[Result], tools: list[str]) -> str:
    header = ["Work", *("Bare" if tool == "bare" else tool + MARKS[tool] for tool in tools)]
    rows = [[each.workload.title, *(cell(each, tool) for tool in tools)] for each in results]
    marks = [f"{mark} {text}." for mark, text in LEGEND.items() if mark in "".join(header)]
    return markdown(header, rows) + (" ".join(marks) + "\n\n") * bool(marks and rows)
