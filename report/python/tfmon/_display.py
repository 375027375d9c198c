"""A measure as HTML for a notebook, with no script, in the notebook's own colours."""

from html import escape
from typing import Any

ROWS = 8
WIDTH, HEIGHT = 560, 120
BLUE = "#3b7dd8"
LEFT = 'style="text-align:left"'


def _size(count: int) -> str:
    units = ((10**9, "GB"), (10**6, "MB"), (10**3, "kB"))
    scale, unit = next(((s, u) for s, u in units if count >= s * 0.9995), (1, "B"))
    return f"{count / scale:.3g} {unit}"


def _chart(highs: list[int], seconds: float) -> str:
    top, step = max(*highs, 1), WIDTH / len(highs)
    steps = "".join(f"V{HEIGHT * (1 - high / top):.1f}h{step:.2f}" for high in highs)
    return (
        f'<svg role="img" aria-label="Live bytes over time" width="{WIDTH + 72}" '
        f'viewBox="-70 -8 {WIDTH + 72} {HEIGHT + 28}" style="max-width:100%" font-size="12" '
        'fill="currentColor" text-anchor="end">'
        f'<path d="M0 {HEIGHT}{steps}V{HEIGHT}z" fill="{BLUE}" fill-opacity=".35" stroke="{BLUE}"/>'
        f'<text x="-6" y="4">{_size(max(highs))}</text><text x="-6" y="{HEIGHT}">0</text>'
        f'<text x="{WIDTH}" y="{HEIGHT + 16}">{seconds:.3g} s</text></svg>'
    )


def _rows(heading: str, holders: list[Any]) -> str:
    if not holders:
        return ""
    rows = [f"<th {LEFT}>{heading}</th><th>At the peak</th><th>Live</th><th>Allocations</th>"]
    rows += (
        # In <code>, a notebook does not take dollar signs for mathematics.
        f"<td {LEFT}><code>{escape(holder['name'])}</code></td>"
        f"<td>{_size(holder['bytes_at_peak'])}</td><td>{_size(holder['live_bytes'])}</td>"
        f"<td>{holder['allocations']:,}</td>"
        for holder in holders[:ROWS]
    )
    if len(holders) > ROWS:
        rows.append(f'<td {LEFT} colspan="4">... and {len(holders) - ROWS:,} more</td>')
    return "".join(f"<tr>{row}</tr>" for row in rows)


def as_html(details: Any, notes: list[str]) -> str:
    summary = "<br>".join(map(escape, details["summary"] + notes))
    rows = _rows("Line", details["lines"]) + _rows("Owner", details["owners"])
    chart = _chart(details["highs"], details["seconds"])
    return f"<div><p>{summary}</p>{chart}<table>{rows}</table></div>"
