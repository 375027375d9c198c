"""The results as Markdown tables."""

import operator
from collections.abc import Callable
from statistics import median

from tests.bench.driver.measure import Result
from tests.bench.driver.workloads import MB, Figure, Limit

NOT_RUN = "–"


def paired(
    result: Result, tool: str, combine: Callable[[float, float], float], base: str = "bare"
) -> list[float]:
    """Compares figures of the same round, which were taken within seconds of each other."""
    own, other = result.figures.get(tool, {}), result.figures.get(base, {})
    return [combine(own[number], other[number]) for number in own if number in other]


def ratio_text(ratio: float) -> str:
    digits = 3 if 0.95 < ratio < 1.06 else 2 if ratio < 10 else 1 if ratio < 100 else 0
    return f"{ratio:.{digits}f}"


def time_text(nanoseconds: float) -> str:
    for unit, scale in (("s", 1e9), ("ms", 1e6), ("µs", 1e3)):
        if nanoseconds >= scale * 0.9995:
            return f"{nanoseconds / scale:.3g} {unit}"
    return f"{nanoseconds:.3g} ns"


def with_spread(values: list[float], text: Callable[[float], str], unit: str) -> str:
    if not values:
        return NOT_RUN
    spread = f" ({text(min(values))} to {text(max(values))})" if len(values) > 1 else ""
    return f"{text(median(values))}{unit}{spread}"


def extra_unit(result: Result) -> tuple[str, float]:
    return (" MB", MB) if result.workload.figure is Figure.RESIDENT_BYTES else (" ms", 1e6)


def cell(result: Result, tool: str) -> str:
    if tool in result.absent:
        return result.absent[tool]
    if result.workload.limit is not Limit.EXTRA:
        return with_spread(paired(result, tool, operator.truediv), ratio_text, "×")
    unit, scale = extra_unit(result)
    return with_spread(paired(result, tool, operator.sub), lambda x: f"{x / scale:+.2f}", unit)


def target_cells(result: Result) -> list[str]:
    """The target, and whether tfmon's median met it."""
    workload = result.workload
    if workload.target is None:
        return ["none", ""]
    measured = ""
    if workload.limit is Limit.EXTRA:
        unit, scale = extra_unit(result)
        target = f"+{workload.target / scale:.3g}{unit}"
        values = paired(result, "tfmon", operator.sub)
    elif workload.limit is Limit.SHARE_OF_HEAPTRACK:
        target = f"{workload.target} of heaptrack"
        values = paired(result, "tfmon", operator.truediv, base="heaptrack")
        measured = ": " + with_spread(values, ratio_text, "")
    else:
        target = f"{workload.target}×"
        values = paired(result, "tfmon", operator.truediv)
    if not values:
        return [target, f"not run: {workload.missing}" if workload.missing else "not judged"]
    return [target, ("met" if median(values) <= workload.target else "**missed**") + measured]


def bare_cell(result: Result, text: Callable[[float], str]) -> str:
    figures = result.figures.get("bare")
    return text(median(figures.values())) if figures else NOT_RUN


def markdown(header: list[str], rows: list[list[str]]) -> str:
    if not rows:
        return ""
    lines = [header, ["---"] * len(header), *rows]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines) + "\n"


def target_table(
    title: str, results: list[Result], tools: list[str], text: Callable[[float], str]
) -> str:
    others = [tool for tool in tools if tool not in ("bare", "tfmon")]
    rows = [
        [result.workload.title, bare_cell(result, text), cell(result, "tfmon")]
        + target_cells(result)
        + [cell(result, tool) for tool in others]
        for result in results
    ]
    return markdown([title, "bare", "tfmon", "Target", "Result", *others], rows)


def flatness_table(results: list[Result]) -> str:
    rows = [
        [
            result.workload.title,
            bare_cell(result, time_text),
            cell(result, "tfmon"),
            with_spread(paired(result, "tfmon", operator.sub), "{:+.1f}".format, " ns"),
        ]
        for result in results
    ]
    return markdown(["Time at ten times the scale", "bare", "tfmon", "Added per pair"], rows)


def timing_tables(results: list[Result], tools: list[str]) -> str:
    memory = [result for result in results if result.workload.figure is Figure.RESIDENT_BYTES]
    flat = [result for result in results if result.workload.key.startswith("flat-")]
    times = [result for result in results if result not in memory + flat]
    return (
        target_table("Time", times, tools, time_text)
        + flatness_table(flat)
        + target_table("RSS", memory, [], lambda resident: f"{resident / MB:.1f} MB")
    )


def instruction_table(results: list[Result], tools: list[str]) -> str:
    def added(result: Result, tool: str) -> str:
        extra = paired(result, tool, operator.sub)
        if not extra:
            return result.workload.missing or result.absent.get(tool, NOT_RUN)
        return f"{extra[0]:+,.1f} ({ratio_text(paired(result, tool, operator.truediv)[0])}×)"

    others = [tool for tool in tools if tool != "bare"]
    rows = [
        [result.workload.title, bare_cell(result, "{:,.1f}".format)]
        + [added(result, tool) for tool in others]
        for result in results
    ]
    return markdown(["Instructions", "bare", *others], rows)
