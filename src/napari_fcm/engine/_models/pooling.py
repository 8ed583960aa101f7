"""Unaided models: the classes of one run, or of one fit to tiles from many images."""

import operator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from .._arrays.frame import Frame
from .._arrays.intensity import Fill, off_fill, spread_indices
from .._run.backends import open_run
from .._run.class_count import count_classes
from .._run.pipeline import Plan, fit_frame
from ..image import Image
from ..learning.local_statistics import Scaling
from ..learning.matching import Reference, match_all
from ..learning.sampling import FrameSample, FrameSampler
from ..methods import DEFAULT_METHOD
from ..methods.base import Method
from ..model import Calibration, Model, class_names
from ..solvers.base import Fit
from .fills import has_every_class

_TILES, _FEWEST = 2048, 16  # In the mosaic of all images, and from each frame.
_FRAMES = 16  # From one series.


class _Tiles(NamedTuple):
    """One frame's mosaic, and the local statistics of a sample of its pixels."""

    image: np.ndarray  # (C, Z, Y, X)
    inside: np.ndarray
    counts: np.ndarray
    origins: np.ndarray
    statistics: np.ndarray


class Pool:
    """Takes tiles from images, one at a time, and then fits all of them at once."""

    def __init__(
        self, method: Method, parameters: dict[str, Any], n_clusters: int | None, images: int
    ) -> None:
        self._method, self._parameters, self._n_clusters, self._images = (
            method,
            parameters,
            n_clusters,
            images,
        )
        self._mosaics: list[_Tiles] = []
        self._subjects: list[_Tiles] = []  # The same without any solid fill.
        self._has_mask = False
        self._plan: Plan | None = None

    def add(self, image: Image) -> None:
        if self._plan is None:
            self._calibration = Calibration.of(image)
            method, parameters = self._method, image.suited(self._parameters)
            self._plan = Plan(
                method, parameters, self._n_clusters or 2, image.geometry, image.layout.is_colour
            )
        if (flat := [n == 1 for n in image.geometry.shape]) != [n == 1 for n in self._plan.geometry.shape]:
            raise ValueError(f"it is {3 - sum(flat)}-D with axes {image.layout.axes}, unlike the first image")
        run = open_run(image)
        if self._n_clusters is None:  # The most that any image shows, since some lack a class.
            self._plan = replace(self._plan, n_clusters=max(count_classes(image), self._plan.n_clusters))
        frames = [image.frame_indices[i] for i in spread_indices(len(image.frame_indices), _FRAMES)]
        tiles = max(_TILES // (self._images * len(frames)), _FEWEST)
        for t in frames:
            sampler = FrameSampler(image, t, image.geometry.steps)
            if sample := sampler.whole:
                frame = run.training_frame(t, 1, tiles)
                assert frame is not None
                if not np.any(frame.scale.high > frame.scale.low) and not frame.scale.clips:
                    continue  # A blank frame has no scale, and its one value would become a class.
                counts, inside = frame.grid.view(frame.weights), frame.grid.view(frame.valid) > 0
                mosaic = _Tiles(frame.image, inside, counts, frame.origins, sample.statistics)
                self._mosaics.append(mosaic)
                fill, subject = _fill_and_subject(sampler, self._plan)
                if fill and subject:
                    inside = inside & off_fill(frame.image, fill)
                    mosaic = mosaic._replace(inside=inside, statistics=subject.statistics)
                self._subjects.append(mosaic)
        self._has_mask |= image.mask is not None

    def model(self) -> Model:
        if not self._mosaics or self._plan is None:
            raise ValueError("the masks are empty, or the images are constant or not finite inside them")
        if all(map(operator.is_, self._mosaics, self._subjects)):
            return self._fitted(self._plan, self._mosaics, "outside" if self._has_mask else "unseen")
        try:
            return self._fitted(self._plan, self._subjects, "outside")
        except ValueError:  # As in a run on one image, the fill is the class that the subjects lack.
            return self._fitted(self._plan, self._mosaics, "class")

    def _fitted(self, plan: Plan, given: list[_Tiles], fill: str) -> Model:
        complete = has_every_class(self._calibration.ndim, plan.n_clusters, outlined=fill == "outside")
        scalings, reference = _match_unpainted([mosaic.statistics for mosaic in given], complete)
        # The first image's units, in which the channels weigh what they weigh in a run on that image.
        units = scalings[0]
        mosaics = [
            _converted(mosaic, scaling, units) for mosaic, scaling in zip(given, scalings, strict=True)
        ]
        # A coil's shading can merge the tissues of pooled scans, so each scan's own is removed first.
        alone = complete and len(mosaics) > 1 and plan.method.name == DEFAULT_METHOD
        first = [_without_shading(mosaic, plan) for mosaic in mosaics] if alone else mosaics
        fit, solver = fit_frame(plan, _joined(first, plan), None)
        if fit.distinct < plan.n_clusters:
            raise ValueError(f"the images have only {fit.distinct} distinct values, fewer than n_clusters")
        if solver and solver.estimates_shading and len(fit.centers) == plan.n_clusters:
            # Each image has its own shading, which can be estimated only now that there are classes.
            corrected = [_without_shading(mosaic, plan, fit) for mosaic in mosaics]
            fit = fit_frame(plan, _joined(corrected, plan), None)[0]
        return model_of(plan, fit, units, reference, self._calibration, fit.warnings, fill)


def _fill_and_subject(sampler: FrameSampler, plan: Plan) -> tuple[Fill, FrameSample | None]:
    """The published methods do not look for a fill."""
    return sampler.fill_and_subject() if plan.method.name == DEFAULT_METHOD else (None, sampler.whole)


def _match_unpainted(images: list[np.ndarray], complete: bool = False) -> tuple[list[Scaling], Reference]:
    return match_all([(statistics, np.zeros(statistics.shape[2], int)) for statistics in images], complete)


def _converted(mosaic: _Tiles, scaling: Scaling, units: Scaling) -> _Tiles:
    """In the units of the image whose scaling is `units`."""
    gain, offset = scaling.gain / units.gain, (scaling.offset - units.offset) / units.gain
    if np.all(gain == 1) and not offset.any():
        return mosaic
    return mosaic._replace(image=(np.where(mosaic.inside, mosaic.image, 0).T * gain + offset).T)


def _without_shading(mosaic: _Tiles, plan: Plan, pooled: Fit | None = None) -> _Tiles:
    """Without the shading that it has under the `pooled` classes, or else under its own."""
    frame = _joined([mosaic], plan)
    centers = None if pooled is None else pooled.scale.to_image(pooled.centers[pooled.order])
    fit = fit_frame(replace(plan, model_state=pooled.describe() if pooled else None), frame, centers)[0]
    if not fit.fields:
        return mosaic
    fields = np.array([frame.grid.view(frame.evaluate(field)) for field in fit.fields], float)
    if fit.fields[0].kind == "gain":
        zero = fit.scale.to_image(fit.scale.zero)
        return mosaic._replace(image=(mosaic.image - zero) / fields + zero)
    return mosaic._replace(
        image=mosaic.image
        - fit.scale.span * (fields - np.median(fields[:, mosaic.inside], axis=1)[:, None, None, None])
    )


def _joined(mosaics: list[_Tiles], plan: Plan) -> Frame:
    """All their tiles as one frame. Those of small images are padded."""
    shapes = [(len(s.origins), len(s.inside) // len(s.origins), *s.inside.shape[1:]) for s in mosaics]
    size = np.max(shapes, axis=0)[1:]

    def stacked(name: str) -> np.ndarray:
        padded = []
        for mosaic, shape in zip(mosaics, shapes, strict=True):
            lead = (array := getattr(mosaic, name)).shape[:-3]
            gaps = [(0, 0)] * (len(lead) + 1) + [(0, gap) for gap in size - shape[1:]]
            padded.append(np.pad(array.reshape(lead + shape), gaps).reshape(*lead, -1, *size[1:]))
        return np.concatenate(padded, axis=-3)

    origins = np.concatenate([mosaic.origins for mosaic in mosaics])
    return Frame(
        stacked("image"), stacked("inside"), plan.geometry, plan.radius, None, origins, stacked("counts")
    )


def model_of(
    plan: Plan,
    fit: Fit,
    scaling: Scaling,
    reference: Reference,
    calibration: Calibration,
    warnings: tuple[str, ...],
    fill: str,
) -> Model:
    """The model of a `fit` to an image that `scaling` brings to the units of `reference`.

    `fill` is what a solid fill was in that fit; see `sample_for_model`.
    """
    if len(fit.centers) < plan.n_clusters:
        raise ValueError(
            f"only {len(fit.centers)} of {plan.n_clusters} classes were found, so there is no model: "
            "fit it on images that hold all of them"
        )
    centers = fit.scale.to_image(fit.centers[fit.order]) * scaling.gain + scaling.offset
    classes = tuple(range(1, len(centers) + 1))
    return Model(
        plan.method.name,
        classes,
        class_names(None, classes),
        centers,
        reference,
        dict(plan.parameters),
        **calibration._asdict(),
        warnings=warnings,
        described=(described := fit.describe()) and described | {"fill": fill},
    )


def model_of_run(image: Image, plan: Plan, fits: list[Fit | None], warnings: tuple[str, ...]) -> Model:
    """A single frame's own classes. The frames of a series were fitted apart, so they are pooled anew."""
    names = (image.channel_names or ())[: image.layout.n_channels]
    if len(fits) > 1:
        pool = Pool(plan.method, plan.parameters, plan.n_clusters, 1)
        pool.add(replace(image, priors=None))
        return pool.model().with_channel_names(names)
    fit, sampler = fits[0], FrameSampler(image, image.frame_indices[0], image.geometry.steps)
    assert fit is not None
    fill, sample = _fill_and_subject(sampler, plan)
    meaning = "unseen" if image.mask is None else "outside"
    if fill and fit.estimates.get("fill") is None:
        sample, meaning = sampler.whole, "class"
    elif fill:
        meaning = "outside"
    assert sample is not None
    scalings, reference = _match_unpainted([sample.statistics])
    model = model_of(plan, fit, scalings[0], reference, Calibration.of(image), warnings, meaning)
    return model.with_channel_names(names)
