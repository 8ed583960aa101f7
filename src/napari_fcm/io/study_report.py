"""The table and the figures of a noise study, as a paper prints them."""

import functools
import math
import textwrap
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ..engine.analysis.metrics import score_title
from ..engine.analysis.sweep_results import Example, StudyResults
from ..engine.image import Image
from ..engine.messages import counted
from ..engine.parameters import MAX_CLUSTERS, suggest
from ..engine.sweep import NoiseStudy
from ..engine.types import Table
from .atomic import PathLike, atomic
from .colours import label_colours
from .figure import drawing_lock
from .plane import MiddlePlane
from .quiet import quietly

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

FORMATS = ("pdf", "png")
NOISE_TITLES = {
    "gaussian_var": "Gaussian variance",
    "salt_pepper": "salt and pepper",
    "speckle_var": "speckle variance",
    "poisson": "shot noise",
    "rician": "Rician σ",
    "bias": "bias field",
}

_PAGE_WIDTH = 7.2  # Inches: two columns of a journal.
_DPI = 300
_HEADING_LETTERS = 18  # As many as fit above the narrowest tile.
_MARKERS = "osD^vP<X>*"
_OUTSIDE, _UNMATCHED = (0, 0, 0), (190, 190, 190)
# Journals ask for text that is embedded as TrueType. A dollar sign in a label is not an equation.
_STYLE: dict[Any, Any] = {"font.size": 8, "axes.titlesize": 8, "pdf.fonttype": 42, "text.parse_math": False}


@dataclass(frozen=True)
class StudyReport:
    """How a study is shown. Making it checks the choices, so make it before the study is run.

    Attributes
    ----------
    plotted : sequence of str
        The `NoiseStudy.scores` to draw as curves. The default is each metric. The panel quotes the first.
    class_names : sequence of str
        A name for each class of the reference, in the order of their numbers.
    panel_levels : sequence of float
        The levels that the panel of segmentations shows, as in the column ``level``. The default is all.
    plane : int, optional
        The plane of a volume to show, from 0. The default is the one in which most pixels are scored, or the
        middle one if all are.
    affine : (4, 4) ndarray, optional
        The position of a medical image, so that it is shown upright. By default it is that of its file.
    """

    study: NoiseStudy
    plotted: Sequence[str] = ()
    class_names: Sequence[str] = ()
    panel_levels: Sequence[float] = ()
    plane: int | None = None
    affine: np.ndarray | None = None

    def __post_init__(self) -> None:
        study = self.study
        if len(study.classes) > MAX_CLUSTERS:
            raise ValueError(
                f"the reference has {len(study.classes)} labels, so it numbers objects: give one of classes"
            )
        if taken := study.methods.keys() & {"score", *study.levels[0]}:
            raise ValueError(f"a method cannot be labelled {taken.pop()!r}, which names another column")
        for score in self.plotted:
            if score not in study.scores:
                raise ValueError(f"the study has no score {score!r} to plot. {suggest(score, study.scores)}")
        if self.class_names and len(self.class_names) != len(study.classes):
            raise ValueError(
                f"the reference has the classes {study.classes}, so it needs {len(study.classes)} names, "
                f"not {len(self.class_names)}"
            )
        for level in self.panel_levels:
            if level not in self._levels:
                known = ", ".join(f"{each:g}" for each in self._levels)
                raise ValueError(f"the panel cannot show the level {level:g}, because the levels are {known}")
        self._plane_of(study.image)  # Refuses a plane that is not there.

    @property
    def _levels(self) -> list[float]:
        return [strengths[self.study.varied[0]] for strengths in self.study.levels]

    @property
    def _names(self) -> dict[int, str]:
        classes = self.study.classes
        return dict(zip(classes, self.class_names or [f"class {k}" for k in classes], strict=True))

    @property
    def curves(self) -> Sequence[str]:
        """The scores that are drawn."""
        return self.plotted or self.study.metrics

    @property
    def plan(self) -> str:
        """The size of the study, in words."""
        study = self.study
        counts = {"method": len(study.methods), "level": len(study.levels), "seed": len(study.seeds)}
        sizes = " × ".join(counted(count, word) for word, count in counts.items())
        return f"{sizes}, scored on the reference's classes {', '.join(map(str, study.classes))}"

    @property
    def cautions(self) -> list[str]:
        """A warning for each number of classes that is not the reference's, which is usually a slip."""
        true = len(self.study.classes)
        counts = {label: each.get("n_clusters") for label, each in self.study.methods.items()}
        return [
            f"the reference has {true} classes, but the number of classes is {count} for "
            + ", ".join(label for label in counts if counts[label] == count)
            for count in dict.fromkeys(counts.values())
            if count not in (None, "auto", true)
        ]

    def title(self, score: str) -> str:
        return score_title(score, self.study.image.unit, self._names)

    def _by_method(self, summary: Table, score: str) -> tuple[np.ndarray, np.ndarray]:
        """The means and the standard deviations, each as (methods, levels)."""
        mean, sd = (summary[f"{score}_{of}"].reshape(-1, len(self.study.methods)).T for of in ("mean", "sd"))
        return mean, sd

    def table(self, results: StudyResults, scores: Sequence[str] = ()) -> dict[str, list[str]]:
        """A row for each score and level, and a column of "mean ± standard deviation" for each method."""
        study, scores = self.study, scores or self.study.scores
        table = {"score": [self.title(s) for s in scores for _ in study.levels]}
        table |= {k: [f"{each[k]:g}" for each in study.levels] * len(scores) for k in study.levels[0]}
        for score in scores:
            means, deviations = self._by_method(results.summary, score)
            for label, *values in zip(study.methods, means, deviations, strict=True):
                cells = (_plus_minus(mean, sd, _decimals(means)) for mean, sd in zip(*values, strict=True))
                table.setdefault(label, []).extend(cells)
        return table

    def draw_curve(self, axes: "Axes", results: StudyResults, score: str) -> None:
        """Draw each method's mean against the noise, in a band of one standard deviation on each side."""
        study = self.study
        # Several kinds that rise together have no common scale, so their levels are spaced evenly.
        x = np.array(self._levels) if len(study.varied) == 1 else np.arange(len(study.levels))
        order = np.argsort(x, kind="stable")
        means, deviations = (values[:, order] for values in self._by_method(results.summary, score))
        for number, (label, mean, sd) in enumerate(zip(study.methods, means, deviations, strict=True)):
            colour, mean = _method_colour(number), np.where(np.isfinite(mean), mean, np.nan)
            marker = _MARKERS[number % len(_MARKERS)]
            axes.fill_between(x[order], mean - sd, mean + sd, color=colour, alpha=0.2, linewidth=0)
            axes.vlines(x[order], mean - sd, mean + sd, color=colour, linewidth=0.7)
            # Hollow markers stay visible where two methods agree.
            axes.plot(x[order], mean, marker=marker, label=label, color=colour, ms=4.5, lw=1.1, mfc="none")
        if len(study.varied) > 1:
            axes.set_xticks(x, ["\n".join(f"{each[k]:g}" for k in study.varied) for each in study.levels])
        elif len(x) == 1:
            axes.set_xticks(x)
        axes.set_xlabel("\n".join(_capital(NOISE_TITLES[kind]) for kind in study.varied))
        axes.set_ylabel(_capital(self.title(score)))
        axes.ticklabel_format(axis="y", useOffset=False)
        axes.spines[["top", "right"]].set_visible(False)

    def _draw_curves(self, figure: "Figure", results: StudyResults) -> None:
        count, repeats = len(self.curves), len(self.study.seeds)
        columns = 2 if count == 4 else min(count, 3)
        rows, width = math.ceil(count / columns), _PAGE_WIDTH / (2 if count == 1 else 1)
        for number, score in enumerate(self.curves, 1):
            self.draw_curve(figure.add_subplot(rows, columns, number), results, score)
        notes = [
            f"Mean ± standard deviation of {repeats} seeds." if repeats > 1 else "One seed.",
            self._fixed,
        ]
        if not all(np.isfinite(results.summary[f"{score}_mean"]).all() for score in self.curves):
            notes.append("A missing point is infinite or undefined.")
        figure.supxlabel(" ".join(filter(None, notes)), fontsize=7, wrap=True)
        labels = list(self.study.methods)
        across = _legend_columns(labels, width)
        figure.legend(figure.axes[0].lines, labels, loc="outside upper center", ncols=across, frameon=False)
        figure.set_size_inches(
            width,
            rows * (2.45 - 0.2 * columns + 0.25 * len(self.study.varied))
            + 0.2 * math.ceil(len(labels) / across)
            + 0.3,
        )

    @property
    def _fixed(self) -> str:
        """A sentence on the noise that every level has, if there is any."""
        strengths = self.study.levels[0].items()
        fixed = [f"{NOISE_TITLES[k]} {v:g}" for k, v in strengths if v and k not in self.study.varied]
        return f"At every level: {', '.join(fixed)}." if fixed else ""

    @functools.cached_property
    def _shown_plane(self) -> MiddlePlane:
        """With the contrast of the highest level, since the clean image's would hide some of the noise."""
        return self._plane_of(self.study.noisy_image(int(np.argmax(self._levels)), self.study.seeds[0]))

    def _plane_of(self, image: Image) -> MiddlePlane:
        scored = self.study.scored
        affine = getattr(image.source, "affine", None) if self.affine is None else self.affine
        return MiddlePlane(replace(image, affine=affine), None if scored.all() else scored, self.plane)

    def _class_colours(self) -> dict[int, np.ndarray]:
        """A class 0 is black, as backgrounds are, unless black already marks the pixels that are left out."""
        classes = self.study.classes
        first = 0 if classes[0] == 0 and self.study.scored.all() else 1
        return dict(zip(classes, label_colours()[first:], strict=False))

    def tiles(self, example: Example) -> list[np.ndarray]:
        """One row of the panel, as 8-bit RGB: the noisy image, the reference and each method's result.

        A label has the colour of the class that it was matched with.
        """
        plane, colours = self._shown_plane, self._class_colours()
        scored = plane.labels(self.study.scored)

        def painted(labels: np.ndarray, matches: dict[int, int]) -> np.ndarray:
            shown = plane.labels(labels)
            tile = np.full((*shown.shape, 3), _UNMATCHED, np.uint8)
            for label, value in matches.items():
                tile[shown == label] = colours[value]
            tile[~scored] = _OUTSIDE
            return tile

        noisy = np.broadcast_to(plane.picture(example.noisy.data), (*scored.shape, 3))
        results = (painted(labels, example.matches[label]) for label, labels in example.labels.items())
        return [noisy, painted(self.study.truth, {value: value for value in colours}), *results]

    def _draw_panel(self, figure: "Figure", results: StudyResults) -> None:
        from matplotlib.patches import Patch

        study, plane, score = self.study, self._shown_plane, self.curves[0]
        shown = [n for n, level in enumerate(self._levels) if level in (self.panel_levels or self._levels)]
        headings = [
            "Noisy image",
            "Reference",
            *(textwrap.fill(label, _HEADING_LETTERS) for label in study.methods),
        ]
        decimals = _decimals(results.summary[f"{score}_mean"])
        grid, has_unmatched = figure.subplots(len(shown), len(headings), squeeze=False), False
        for row, level in zip(grid, shown, strict=True):
            example = results.examples[level]
            tiles = self.tiles(example)
            has_unmatched |= any((tile == _UNMATCHED).all(axis=-1).any() for tile in tiles[2:])
            below = ["", "", *(f"{scores[score]:.{decimals}f}" for scores in example.scores.values())]
            for axes, tile, text in zip(row, tiles, below, strict=True):
                axes.imshow(tile, aspect=plane.aspect, interpolation="none")
                axes.set(xticks=[], yticks=[], frame_on=False)
                axes.set_xlabel(text, labelpad=2)
            # With one kind of noise, its name and its strength get a line each.
            gap = " " if len(study.varied) > 1 else "\n"
            lines = (f"{NOISE_TITLES[kind]}{gap}{study.levels[level][kind]:g}" for kind in study.varied)
            row[0].set_ylabel("\n".join(map(_capital, lines)), fontsize=7)
        for axes, heading in zip(grid[0], headings, strict=True):
            axes.set_title(heading)

        keys = [(self._names[value], colour) for value, colour in self._class_colours().items()]
        keys += [("no matching class", np.array(_UNMATCHED))] * has_unmatched
        patches, names = [Patch(color=tuple(colour / 255)) for _, colour in keys], [name for name, _ in keys]
        side = max(_PAGE_WIDTH / max(len(headings), 4), 1.15)
        width = side * len(headings)
        across = _legend_columns(names, width)
        figure.legend(patches, names, loc="outside upper center", ncols=across, frameon=False)
        place = ", ".join(filter(None, [f"Seed {study.seeds[0]}", plane.caption]))
        whole = ", over the whole image" * bool(plane.caption)
        notes = f"{place}. Below each result: {self.title(score)}{whole}. {self._fixed}"
        figure.supxlabel(notes.strip(), fontsize=7, wrap=True)
        shape = np.clip(tiles[0].shape[0] * plane.aspect / tiles[0].shape[1], 0.3, 3)
        tile_width = side - 0.05 - 0.14 * max(len(study.varied), 2) / len(headings)
        margins = (
            0.55 + 0.13 * max(each.count("\n") for each in headings) + 0.2 * math.ceil(len(names) / across)
        )
        figure.set_size_inches(width, len(shown) * (tile_width * shape + 0.2) + margins)

    def save_curves(self, path: PathLike, results: StudyResults, format: str = "") -> None:
        """Write a plot for each of `curves`. The name's ending, .pdf or .png, is the default `format`."""
        _save(path, format, lambda figure: self._draw_curves(figure, results))

    def save_panel(self, path: PathLike, results: StudyResults, format: str = "") -> None:
        """Write the panel of segmentations, with a row for each level."""
        _save(path, format, lambda figure: self._draw_panel(figure, results))


def _save(path: PathLike, format: str, draw: Callable[["Figure"], None]) -> None:
    from matplotlib import rc_context
    from matplotlib.figure import Figure
    from matplotlib.layout_engine import ConstrainedLayoutEngine

    if (format := format or Path(path).suffix[1:].lower()) not in FORMATS:
        raise ValueError(f"the name of the figure {path} must end in .pdf or .png")
    with drawing_lock, quietly("Glyph"), rc_context(_STYLE), atomic(path) as draft:
        figure = Figure(layout=ConstrainedLayoutEngine(w_pad=0.025, h_pad=0.03, wspace=0, hspace=0))
        draw(figure)
        # Without a date, the same study gives the same file.
        figure.savefig(
            draft, format=format, dpi=_DPI, metadata={"CreationDate": None} if format == "pdf" else {}
        )


def _method_colour(number: int) -> tuple[float, ...]:
    """The labels' colours, without the yellow, which is hard to see as a line on white."""
    colours = np.delete(label_colours(), [0, 5], axis=0)
    return tuple(colours[number % len(colours)] / 255)


def _legend_columns(labels: Sequence[str], inches: float) -> int:
    return max(1, min(len(labels), int(inches / (0.6 + 0.065 * max(map(len, labels))))))


def _capital(text: str) -> str:
    return text[:1].upper() + text[1:]


def _decimals(values: np.ndarray) -> int:
    """Four for scores up to 1, and fewer for larger numbers such as distances."""
    return 4 if np.abs(values[np.isfinite(values)]).max(initial=0) <= 1.5 else 2


def _plus_minus(mean: float, sd: float, decimals: int) -> str:
    if math.isnan(mean):
        return "undefined"
    return f"{mean:.{decimals}f}" + ("" if math.isnan(sd) else f" ± {sd:.{decimals}f}")
