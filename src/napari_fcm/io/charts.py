"""Small SVG charts for the page of a batch. Each point links to its image.

matplotlib would take longer to import than a small batch takes to run, and its points cannot be clicked.
"""

import contextlib
import math
import statistics
from collections.abc import Callable, Iterator, Sequence
from html import escape
from typing import NamedTuple

import numpy as np

from .paths import natural

_WIDTH, _HEIGHT = 420, 240
_LEFT, _RIGHT, _TOP, _BOTTOM = 52, 408, 10, 170  # The edges of the area that is drawn in.
_LETTER = 6.5  # The width of a letter on an axis.
_SLANTED = 24  # The room that a name needs along the axis, if it is slanted.
_LONGEST = 16  # Letters of a group's name on the axis. Its points tell all of it.
_MOST_STEPS = _RIGHT - _LEFT  # A line with more points than pixels is drawn through some of them.
_COLOURS = 8  # The style sheet has so many. More lines than this share one colour, and have no legend.


class Series(NamedTuple):
    """One image's values: a line, or a single point. `x` holds numbers, or the name of its group."""

    name: str
    anchor: str
    x: Sequence[float] | str
    y: Sequence[float]


class Chart(NamedTuple):
    title: str
    x_title: str
    series: Sequence[Series]


def draw_chart(chart: Chart) -> str:
    """The chart as an element of the page. Its values must be finite."""
    groups = sorted({each.x for each in chart.series if isinstance(each.x, str)}, key=natural)
    with contextlib.suppress(ValueError):  # Doses such as 0.25 and 0.5 go by their size.
        groups = sorted(groups, key=float)
    low, high = min(min(each.y) for each in chart.series), max(max(each.y) for each in chart.series)
    # The axis starts at 0 unless that would hide the differences, but never makes much of tiny ones.
    y_ticks = _ticks([0 if low < high / 2 else min(low, 0.9 * high), high])

    def height(values: Sequence[float]) -> np.ndarray:
        return np.interp(values, y_ticks[[0, -1]], [_BOTTOM, _TOP])

    parts = [
        f'<path class="grid" d="M{_LEFT} {y:.1f}H{_RIGHT}"/>{_text(_LEFT - 6, y + 4, _number(tick), "end")}'
        for tick, y in zip(y_ticks, height(y_ticks.tolist()), strict=True)
    ]
    if groups:
        parts += _by_group(chart.series, groups, height)
    else:
        x_ticks = _ticks([float(x) for each in chart.series for x in (min(each.x), max(each.x))])
        places = np.linspace(_LEFT, _RIGHT, len(x_ticks))
        parts += [_text(x, _BOTTOM + 16, _number(tick)) for x, tick in zip(places, x_ticks, strict=True)]
        parts.append(_text((_LEFT + _RIGHT) / 2, _BOTTOM + 36, chart.x_title))
        parts += [_mark(k, np.interp(np.array(k.x), x_ticks, places), height(k.y)) for k in chart.series]
    is_few = 1 < len(chart.series) <= _COLOURS and any(len(each.y) > 1 for each in chart.series)
    legend = "".join(f"<span><i></i>{escape(each.name)}</span> " for each in chart.series if is_few)
    kind = "few" if is_few else "many" if len(chart.series) > _MOST_STEPS else ""
    return (
        f'<div class="chart {kind}"><h3>{escape(chart.title)}</h3>'
        f'<svg viewBox="0 0 {_WIDTH} {_HEIGHT}">{"".join(parts)}</svg>{legend}</div>\n'
    )


def _by_group(
    series: Sequence[Series], groups: Sequence[str], height: Callable[[Sequence[float]], np.ndarray]
) -> Iterator[str]:
    """Each group's name, its points side by side, and their median."""
    members: dict[str, list[Series]] = {group: [] for group in groups}
    for each in series:
        members[str(each.x)].append(each)
    room = (_RIGHT - _LEFT) / len(groups)
    is_tight, every = _LETTER * (max(map(len, groups)) + 1) > room, math.ceil(_SLANTED / room)
    for number, (name, own) in enumerate(members.items()):
        middle, half = _LEFT + room * (number + 0.5), min(room / 3, 30)
        if not is_tight:
            yield _text(middle, _BOTTOM + 16, name)
        elif number % every == 0:  # Long names of files differ mostly at their ends.
            short = name if len(name) <= _LONGEST else "…" + name[1 - _LONGEST :]
            slant = f"translate({middle + 4:.1f} {_BOTTOM + 12}) rotate(-30)"
            yield f'<g transform="{slant}">{_text(0, 0, short, "end")}</g>'
        offsets = half * (2 * (np.arange(len(own)) + 0.5) / len(own) - 1)
        yield from (_mark(each, middle + x, height(each.y)) for each, x in zip(own, offsets, strict=True))
        if len(own) > 1:
            median = height([statistics.median(each.y[0] for each in own)])[0]
            yield f'<path class="median" d="M{middle - half:.1f} {median:.1f}h{2 * half:.1f}"/>'


def _mark(series: Series, x: np.ndarray, y: np.ndarray) -> str:
    if len(y) == 1:
        group = f" ({series.x})" if isinstance(series.x, str) and series.x != series.name else ""
        words = f"{series.name}{group}: {_number(series.y[0])}"
        shape = f'<circle cx="{np.ravel(x)[0]:.1f}" cy="{y[0]:.1f}" r="3.5"/>'
    else:
        shown = np.linspace(0, len(y) - 1, min(len(y), _MOST_STEPS)).round().astype(int)
        points = " ".join(map("{:.0f},{:.0f}".format, x[shown].tolist(), y[shown].tolist()))
        words, shape = series.name, f'<polyline points="{points}"/>'
    return f'<a href="#{escape(series.anchor)}"><title>{escape(words)}</title>{shape}</a>'


def _ticks(values: Sequence[float]) -> np.ndarray:
    """Three to six round numbers that span the values."""
    low, high = min(values), max(values)
    high = high if high > low else low + 1
    power = 10.0 ** math.floor(math.log10((high - low) / 4))
    step = next(power * factor for factor in (1, 2, 5, 10, 20) if (high - low) / (power * factor) <= 5)
    return step * np.arange(math.floor(low / step), math.ceil(high / step) + 1)


def _number(value: float) -> str:
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e6 else f"{value:.4g}"


def _text(x: float, y: float, text: str, anchor: str = "middle") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}">{escape(text)}</text>'
