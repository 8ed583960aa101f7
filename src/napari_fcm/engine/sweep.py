"""Noise studies: how the scores of several methods change as the noise rises."""

import itertools
import re
import time
import warnings
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from ._arrays.inputs import inside_mask
from ._arrays.named import aligned
from ._arrays.slabs import as_array, whole_numbers
from .analysis.metrics import CLASS_SCORES, IGNORE, METRICS, evaluate
from .analysis.metrics.comparison import full_mask, like_labels
from .analysis.sweep_options import REPEATS, SEED, STUDY_METRICS, Noise, check_metrics, noise_levels
from .analysis.sweep_results import Example, StudyResults
from .image import Image, as_image
from .messages import Message, Remedy, counted
from .methods import check_request
from .noise import add_noise, check_range
from .parameters import MAX_CLUSTERS
from .result import Segmentation, SegmentationWarning
from .segmentation import segment
from .types import ArrayLike, ImageLike, Progress, Spacing, Table

#: Names of methods, or labels with the keyword arguments of `segment` that each stands for.
Methods: TypeAlias = Iterable[str] | Mapping[str, Mapping[str, Any]]

_GENERAL = ("method", "n_clusters", "centers", "axes", "spacing")

# A study gives each warning once, with the number of runs that it concerns.
warnings.filterwarnings("ignore", category=SegmentationWarning, module=re.escape(__name__))


class NoiseStudy:
    """A comparison of methods and settings over levels of noise and repeated seeds.

    Making it checks the arguments, so that a mistake shows before the long work. `run` does that work.

    Parameters
    ----------
    image : array, Image or ImageFile
        Clean, or as clean as there is. It is loaded into memory.
    truth : array
        Reference labels, as in `evaluate`.
    methods : list of str, or dict
        Names from `METHODS`. Or a dict from labels to keyword arguments of `segment`, such as those of
        `load_settings`. If these hold no ``"method"`` or ``"model"``, the label is the method's name. Their
        ``"axes"`` and ``"spacing"`` are not used, because the image has its own.
    noise : dict
        Keywords of `add_noise`. A list gives a strength for each level, and several lists rise together. A
        single number is added at every level.
    n_clusters : int or "auto", optional
        For the methods that do not give their own. The default is the number of classes in `truth`.
    repeats : int
        The number of noisy images at each level.
    rng : int or numpy.random.Generator
        The repeats use the seeds `rng`, `rng` + 1 and so on, at every level.
    metrics : list of str or "all"
        Names of `evaluate`'s metrics.
    mask, axes, spacing
        As in `segment`. The mask also limits what is scored.
    ignore : int, optional
        As in `evaluate`.
    value_range : (float, float), optional
        As in `add_noise`.

    Attributes
    ----------
    methods : dict
        Each label, with all of its arguments for `segment`.
    levels : list of dict
        For each level, the strengths of `add_noise`.
    varied : list of str
        The kinds of noise that change between the levels.
    seeds : list of int
    scored : ndarray of bool
        The pixels that are inside the mask and not ignored.
    classes : list of int
        The reference's values in the pixels that are scored.

    Examples
    --------
    >>> from napari_fcm.engine.samples import phantom
    >>> image, truth, *_ = phantom(noisy=False)
    >>> methods = {"fcm": {}, "sharp": {"method": "fcm", "m": 1.5}}
    >>> study = NoiseStudy(image, truth, methods, {"gaussian_var": [0, 0.01], "salt_pepper": 0.05}, repeats=2)
    >>> summary = study.run().summary
    >>> summary["method"].tolist(), summary["runs"].tolist()
    (['fcm', 'sharp', 'fcm', 'sharp'], [2, 2, 2, 2])
    """

    def __init__(
        self,
        image: ImageLike,
        truth: ArrayLike,
        methods: Methods,
        noise: Noise,
        *,
        n_clusters: int | str | None = None,
        repeats: int = REPEATS.default,
        rng: int | np.random.Generator | None = 0,
        metrics: str | Iterable[str] = STUDY_METRICS,
        mask: ArrayLike = None,
        ignore: int | None = None,
        axes: str | None = None,
        spacing: Spacing | None = None,
        value_range: Sequence[float] | None = None,
    ) -> None:
        self.levels, self.varied = noise_levels(noise)
        self.value_range = check_range(value_range)
        self.metrics, self.ignore = check_metrics(metrics), IGNORE.check(ignore)
        if not isinstance(rng, int | np.integer):
            rng = int(np.random.default_rng(rng).integers(2**62))
        self.seeds = [SEED.check(rng) + repeat for repeat in range(REPEATS.check(repeats))]

        given = as_image(image, axes=axes, spacing=spacing, mask=mask)
        shaped = np.broadcast_to(0, given.layout.label_shape)
        self.truth = np.asarray(like_labels(aligned(truth, given.source, "truth"), shaped, "truth"))
        inside = None if given.mask is None else np.asarray(full_mask(given.mask, shaped, given.layout.axes))
        # Noise in each channel would turn a grey picture that was saved as RGB into a coloured one.
        grey = given.as_grey()
        self.image = replace(grey, data=np.asarray(as_array(grey.data, "image")), mask=inside)

        self.scored = np.ones(shaped.shape, bool) if inside is None else inside_mask(inside)
        if self.ignore is not None:
            self.scored = self.scored & (self.truth != self.ignore)
        self.classes: list[int] = whole_numbers(np.unique(self.truth[self.scored]), "truth").tolist()
        if not self.classes:
            raise ValueError(
                "no pixel is left to score: the mask is empty, or all of the reference is ignored"
            )
        self.methods = {
            label: self._arguments(label, arguments, n_clusters) for label, arguments in _labelled(methods)
        }

    def _arguments(self, label: str, given: Mapping[str, Any], count: int | str | None) -> dict[str, Any]:
        """The checked arguments of `segment` for one label."""
        own = {name: value for name, value in given.items() if name not in _GENERAL}
        if own.get("model") is not None:
            return own
        method, centers = given.get("method", label), given.get("centers")
        count = given.get("n_clusters", count if centers is None else None)
        if count is None and centers is None:
            count = len(self.classes)
            if not 2 <= count <= MAX_CLUSTERS:
                problem = f"the reference has {counted(count, 'label')}, which is no number of classes"
                raise ValueError(Message(problem, Remedy("n_clusters")))
        general = {"method": method, "n_clusters": count, "centers": centers}
        parameters = check_request(count, method, own)[1]
        return {name: value for name, value in general.items() if value is not None} | parameters

    @property
    def scores(self) -> list[str]:
        """The columns that hold scores: each metric, and then some for each class, as in ``"dice_2"``."""
        by_class = [name for name in self.metrics if name in CLASS_SCORES]
        classes = self.classes if len(self.classes) <= MAX_CLUSTERS else []
        return [*self.metrics, *(f"{name}_{value}" for name in by_class for value in classes)]

    def noisy_image(self, level: int, seed: int) -> Image:
        """The image that every method gets at one level, counted from 0, with one seed."""
        data, axes = self.image.data, self.image.axes.upper()
        # A viewer shows a NIfTI file's axes in reverse. The file and its layer must get the same noise.
        order = list(range(data.ndim))
        if axes.startswith("XY") and "S" not in axes:
            order, axes = order[::-1], axes[::-1]
        options: dict[str, Any] = {"value_range": self.value_range, "axes": axes or None, "rng": seed}
        options.update(self.levels[level])
        noisy = add_noise(data.transpose(order), **options)
        return replace(self.image, data=noisy.transpose(order))

    def run(self, progress: Progress | None = None, *, examples: bool = True) -> StudyResults:
        """Segment every noisy image with every method, and score the results.

        Parameters
        ----------
        progress : callable, optional
            Called with the fraction done. It may raise to cancel.
        examples : bool
            Keep the first seed's noisy image and labels at each level, for the panel of segmentations.
        """
        rows: list[dict[str, Any]] = []
        kept: list[Example] = []
        notes: Counter[tuple[str, str]] = Counter()
        runs_each = len(self.levels) * len(self.seeds)
        started, total = itertools.count(), (1 + runs_each) * len(self.methods)

        def next_part() -> Progress | None:
            done = next(started)
            return None if progress is None else lambda fraction: progress((done + fraction) / total)

        # A method's first run loads or compiles its code. That must not count as its time.
        for label in self.methods:
            self._segment(self.noisy_image(0, self.seeds[0]), label, 0, next_part())
        for level, seed in itertools.product(range(len(self.levels)), self.seeds):
            example = Example(self.noisy_image(level, seed), {}, {}, {})
            for label in self.methods:
                start = time.perf_counter()
                result = self._segment(example.noisy, label, level, next_part())
                effort = {"n_iter": np.max(result.n_iter), "seconds": time.perf_counter() - start}
                example.labels[label] = result.labels
                example.scores[label], example.matches[label] = self._score(result, example.noisy)
                notes.update((label, note) for note in result.warnings)
                rows.append(
                    {"method": label, **self._about(level), "seed": seed, **example.scores[label], **effort}
                )
            if examples and seed == self.seeds[0]:
                kept.append(example)
        said = [
            Message.of(note).about(f"{label}, in {n} of {runs_each} runs")
            for (label, note), n in notes.items()
        ]
        for note in said:
            warnings.warn(note, SegmentationWarning, stacklevel=2)
        runs = {name: np.array([row[name] for row in rows]) for name in rows[0]}
        return StudyResults(runs, self._summary(runs), kept, tuple(said))

    def _about(self, level: int) -> dict[str, Any]:
        """What the tables say about a level: the first kind that varies, and every kind's strength."""
        strengths = self.levels[level]
        return {"noise": self.varied[0], "level": strengths[self.varied[0]], **strengths}

    def _summary(self, runs: Table) -> Table:
        """Each score's mean and sample standard deviation over the seeds."""
        repeats = len(self.seeds)

        def by_seed(name: str) -> np.ndarray:
            return runs[name].reshape(len(self.levels), repeats, -1).swapaxes(0, 1).reshape(repeats, -1)

        summary = {name: by_seed(name)[0] for name in ("method", *self._about(0))}
        summary["runs"] = np.full(len(summary["method"]), repeats)
        for name in (*self.scores, "n_iter", "seconds"):
            values = by_seed(name)
            with np.errstate(invalid="ignore"):  # One run has no spread, and nor has an infinite distance.
                variance = ((values - values.mean(axis=0)) ** 2).sum(axis=0) / (repeats - 1)
            summary[f"{name}_mean"], summary[f"{name}_sd"] = values.mean(axis=0), np.sqrt(variance)
        return summary

    def _segment(self, noisy: Image, label: str, level: int, progress: Progress | None) -> Segmentation:
        try:
            return segment(noisy, progress=progress, **self.methods[label])
        except ValueError as error:
            where = f"{label}, at {self.varied[0]} {self.levels[level][self.varied[0]]:g}"
            cause = next((each for each in error.args if isinstance(each, Message)), Message(str(error)))
            raise ValueError(cause.about(where)) from error

    def _score(self, result: Segmentation, noisy: Image) -> tuple[dict[str, float], dict[int, int]]:
        """One result's scores, and the class of the reference that each of its labels was matched with."""
        needed = {need for name in self.metrics for need in METRICS[name]}
        scores = evaluate(
            result,
            self.truth,
            mask=self.image.mask,
            ignore=self.ignore,
            image=result.corrected(noisy.data) if "image" in needed else None,
            clean=self.image.data if "clean" in needed else None,
            metrics=dict.fromkeys([*self.metrics, "dice"]),
        )
        row = {name: float(np.mean(scores[name])) for name in self.metrics}
        for name in filter(CLASS_SCORES.__contains__, self.metrics):
            row |= {f"{name}_{k}": value for k, value in zip(self.classes, scores[name], strict=True)}
        pairs = zip(scores["matches"].tolist(), self.classes, scores["dice"], strict=True)
        return {name: row[name] for name in self.scores}, {label: k for label, k, dice in pairs if dice}


def _labelled(methods: Methods) -> Iterable[tuple[str, Mapping[str, Any]]]:
    if not isinstance(methods, Mapping):
        methods = {name: {} for name in ([methods] if isinstance(methods, str) else methods)}
    if not methods:
        raise ValueError("a sweep needs at least one method")
    return methods.items()


def noise_sweep(
    image: ImageLike,
    truth: ArrayLike,
    methods: Methods,
    *,
    noise: str | Noise = "gaussian_var",
    levels: Iterable[float] | None = None,
    repeats: int = 1,
    metrics: str | Iterable[str] = ("accuracy", "ari", "dice"),
    progress: Progress | None = None,
    **options: Any,
) -> Table:
    """Run a `NoiseStudy`, and return the table of its single runs.

    Parameters
    ----------
    image, truth, methods, repeats, metrics
        As in `NoiseStudy`.
    noise : str or dict
        The keyword of `add_noise` to vary. Or, without `levels`, a dict as in `NoiseStudy`.
    levels : list of float
        The values of that keyword.
    progress : callable, optional
        Called with the fraction done. It may raise to cancel.
    **options
        The other arguments of `NoiseStudy`, such as `n_clusters`, `mask`, `axes`, `spacing` and `rng`.

    Returns
    -------
    dict of ndarray
        `StudyResults.runs`: a row for each level, seed and method.

    Examples
    --------
    >>> from napari_fcm.engine.samples import phantom
    >>> image, truth, *_ = phantom(noisy=False)
    >>> table = noise_sweep(image, truth, ["fcm"], levels=[0, 0.03], n_clusters=4)
    >>> (table["accuracy"] > 0.9).tolist()
    [True, False]
    """
    if isinstance(noise, str):
        noise = {noise: () if levels is None else levels}
    elif levels is not None:
        raise ValueError(
            "noise holds the levels already: give levels only with the name of one kind of noise"
        )
    study = NoiseStudy(image, truth, methods, noise, repeats=repeats, metrics=metrics, **options)
    results = study.run(progress, examples=False)
    for note in results.warnings:
        warnings.warn(note, SegmentationWarning, stacklevel=2)
    return results.runs
