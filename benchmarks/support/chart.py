"""The side-by-side results as one SVG. It has its own background, so it reads on any page."""

from collections.abc import Iterator, Mapping, Sequence
from html import escape

from benchmarks.contenders.limit import Limit
from benchmarks.contenders.ours import Ours
from benchmarks.support.results import Result
from benchmarks.support.routes import Route

_MARGIN, _TOP, _PANEL, _NAMES, _BARS, _LINE = 20, 70, 430, 165, 190, 20
_STYLE = """
svg { --page: #fff; --ink: #1f2328; --faint: #59636e; --ours: #0969da; --peer: #9aa4af }
@media (prefers-color-scheme: dark) {
  svg { --page: #0d1117; --ink: #e6edf3; --faint: #9198a1; --ours: #4493f8; --peer: #656c76 }
}
text { font: 12px system-ui, Helvetica, Arial, sans-serif; fill: var(--ink) }
.page { fill: var(--page) }
.title { font-size: 17px; font-weight: 600 }
.path { font-size: 13px; font-weight: 600 }
.note { fill: var(--faint) }
.name { text-anchor: end }
text.ours { font-weight: 600 }
rect.ours { fill: var(--ours) }
rect.peer { fill: var(--peer) }
rect.limit { fill: none; stroke: var(--faint) }
"""


def draw(found: Mapping[Route, Sequence[Result]], rows: int) -> str:
    shown = {
        route: [result for result in results if not (result.is_tenth and isinstance(result.contender, Ours))]
        for route, results in found.items()
    }
    panel_height = (max(map(len, shown.values())) + 2) * _LINE
    width, height = 2 * (_MARGIN + _PANEL), _TOP + (len(shown) + 1) // 2 * panel_height + _MARGIN
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" width="{width}">',
        f"<style>{_STYLE}</style>",
        f'<rect class="page" width="{width}" height="{height}" rx="8"/>',
        _text(_MARGIN, 30, "title", "Thousands of rows a second: longer is faster"),
        _text(
            _MARGIN,
            50,
            "note",
            f"{rows:,} rows, start-up included. An outline is the path's limit. Each path has its own scale.",
        ),
        _text(_MARGIN, height - 14, "note", "* On a tenth of the rows, where start-up weighs more."),
    ]
    for number, (route, results) in enumerate(shown.items()):
        left, top = _MARGIN + number % 2 * _PANEL, _TOP + number // 2 * panel_height
        parts += [f'<g transform="translate({left} {top})">', *_panel(route, results, rows), "</g>"]
    return "\n".join([*parts, "</svg>\n"])


def _panel(route: Route, results: Sequence[Result], rows: int) -> Iterator[str]:
    rates = [
        0 if r.problem else route.moved(rows // 10 if r.is_tenth else rows) / r.usage.seconds / 1000
        for r in results
    ]
    yield _text(0, 14, "path", route.title)
    for line, (rate, result) in enumerate(sorted(zip(rates, results, strict=True), key=lambda p: -p[0]), 1):
        kind, y = {Ours: "ours", Limit: "limit"}.get(type(result.contender), "peer"), 14 + line * _LINE
        yield _text(_NAMES - 8, y, f"name {kind}", result.name(route))
        if result.problem:
            yield _text(_NAMES, y, "note", result.problem)
            continue
        length = _BARS * rate / max(rates)
        yield f'<rect class="{kind}" x="{_NAMES}" y="{y - 11}" width="{length:.1f}" height="13" rx="2"/>'
        yield _text(_NAMES + length + 6, y, kind, f"{rate:,.0f}{' *' if result.is_tenth else ''}")


def _text(x: float, y: float, classes: str, text: str) -> str:
    return f'<text class="{classes}" x="{x:.0f}" y="{y:.0f}">{escape(text)}</text>'
