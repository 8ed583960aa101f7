"""Unaided models: the classes of one run, or of one fit to tiles from many images."""

import operator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from .._arrays.frame import Frame
from .._arrays.intensity import Fill, off_fill, spread_indices
from ..canvas import Canvas, Index
from ..learning.fills import fill_of, fill_under
from ..learning.looks import Scaling
from ..learning.matching import Reference, match_all
from ..methods import DEFAULT_METHOD
from ..methods.base import Method
from ..model import Extent, Model, class_names
from ..solvers.base import Fit
from .class_count import count_classes
from .opening import open_run
from .pipeline import Plan, fit_frame

_TILES, _FEWEST = 2048, 16  # In the mosaic of all images, and from each frame.
_FRAMES = 16  # From one series.


class _Share(NamedTuple):
    """One frame's mosaic, and its looks."""

    image: np.ndarray  # (C, Z, Y, X)
    inside: np.ndarray
    counts: np.ndarray
    origins: np.ndarray
    looks: np.ndarray


class Pool:
    """Takes tiles from images, one at a time, and then fits all of them at once."""

    def __init__(
        self, method: Method, parameters: dict[str, Any], n_clusters: int | None, images: int
    ) -> None:
        self._request, self._n_clusters, self._images = (method, parameters), n_clusters, images
        self._shares: list[_Share] = []
        self._subjects: list[_Share] = []  # The same without any solid fill.
        self._has_mask = False
        self._plan: Plan | None = None

    def add(self, canvas: Canvas) -> None:
        if self._plan is None:
            self._extent = Extent.of(canvas)
            self._plan = Plan(*self._request, self._n_clusters or 2, canvas.geometry, canvas.layout.is_colour)
        if (flat := [n == 1 for n in canvas.geometry.shape]) != [n == 1 for n in self._plan.geometry.shape]:
            raise ValueError(
                f"it is {3 - sum(flat)}-D with axes {canvas.layout.axes}, unlike the first image"
            )
        run = open_run(canvas, 2)
        if self._n_clusters is None:  # The most that any image shows, since some lack a class.
            count = count_classes(run, replace(self._plan, geometry=canvas.geometry))
            self._plan = replace(self._plan, n_clusters=max(count, self._plan.n_clusters))
        frames = [canvas.frames[i] for i in spread_indices(len(canvas.frames), _FRAMES)]
        tiles = max(_TILES // (self._images * len(frames)), _FEWEST)
        for t in frames:
            if sample := canvas.sample(t, canvas.geometry.steps):
                frame = run.training_frame(t, canvas.geometry, 1, tiles)
                assert frame is not None
                if not np.any(frame.scale.high > frame.scale.low) and not frame.scale.clips:
                    continue  # A blank frame has no scale, and its one value would become a class.
                counts, inside = frame.grid.view(frame.weights), frame.grid.view(frame.valid) > 0
                self._shares.append(share := _Share(frame.image, inside, counts, frame.origins, sample.looks))
                fill = _fill(canvas, t, self._plan)
                if fill and (subject := canvas.sample(t, canvas.geometry.steps, fill)):
                    inside = inside & off_fill(frame.image, fill)
                    share = share._replace(inside=inside, looks=subject.looks)
                self._subjects.append(share)
        self._has_mask |= canvas.mask is not None

    def model(self) -> Model:
        if not self._shares or self._plan is None:
            raise ValueError("the masks are empty, or the images are constant or not finite inside them")
        if all(map(operator.is_, self._shares, self._subjects)):
            return self._fitted(self._plan, self._shares, "outside" if self._has_mask else "unseen")
        try:
            return self._fitted(self._plan, self._subjects, "outside")
        except ValueError:  # As in a run on one image, the fill is the class that the subjects lack.
            return self._fitted(self._plan, self._shares, "class")

    def _fitted(self, plan: Plan, given: list[_Share], fill: str) -> Model:
        complete = _is_organ(self._extent.ndim, plan.n_clusters, outlined=fill == "outside")
        scalings, reference = _match_unpainted([share.looks for share in given], complete)
        # The first image's units, in which the channels weigh what they weigh in a run on that image.
        units = scalings[0]
        shares = [_converted(share, scaling, units) for share, scaling in zip(given, scalings, strict=True)]
        # A coil's shading can merge the tissues of a pool, and each scan has enough of them to show its own.
        alone = complete and len(shares) > 1 and plan.method.name == DEFAULT_METHOD
        first = [_levelled(share, plan) for share in shares] if alone else shares
        fit, solver = fit_frame(plan, _mosaic(first, plan), None)
        if fit.distinct < plan.n_clusters:
            raise ValueError(f"the images have only {fit.distinct} distinct values, fewer than n_clusters")
        if solver and solver.estimates_shading and len(fit.centers) == plan.n_clusters:
            # Each image has its own shading, which can be estimated only now that there are classes.
            fit = fit_frame(plan, _mosaic([_levelled(share, plan, fit) for share in shares], plan), None)[0]
        return model_of(plan, fit, units, reference, self._extent, fit.warnings, fill)


def _fill(canvas: Canvas, t: Index, plan: Plan) -> Fill:
    """The published methods know no fill."""
    return fill_of(canvas, t, canvas.geometry.steps) if plan.method.name == DEFAULT_METHOD else None


def _is_organ(ndim: int, classes: int, *, outlined: bool) -> bool:
    """A volume of several tissues within a mask or a fill holds all of them, at whatever gain a scan has."""
    return outlined and ndim == 3 and classes > 2


def _match_unpainted(images: list[np.ndarray], complete: bool = False) -> tuple[list[Scaling], Reference]:
    return match_all([(looks, np.zeros(looks.shape[2], int)) for looks in images], complete)


def _converted(share: _Share, scaling: Scaling, units: Scaling) -> _Share:
    """In the units of the image whose scaling is `units`."""
    gain, offset = scaling.gain / units.gain, (scaling.offset - units.offset) / units.gain
    if np.all(gain == 1) and not offset.any():
        return share
    return share._replace(image=(np.where(share.inside, share.image, 0).T * gain + offset).T)


def _levelled(share: _Share, plan: Plan, pooled: Fit | None = None) -> _Share:
    """Without the shading that it has under the `pooled` classes, or else under its own."""
    frame = _mosaic([share], plan)
    centers = None if pooled is None else pooled.scale.to_image(pooled.centers[pooled.order])
    fit = fit_frame(replace(plan, carried=pooled.describe() if pooled else None), frame, centers)[0]
    if not fit.fields:
        return share
    fields = np.array([frame.grid.view(frame.evaluate(field)) for field in fit.fields], float)
    if fit.fields[0].kind == "gain":
        zero = fit.scale.to_image(fit.scale.zero)
        return share._replace(image=(share.image - zero) / fields + zero)
    return share._replace(
        image=share.image
        - fit.scale.span * (fields - np.median(fields[:, share.inside], axis=1)[:, None, None, None])
    )


def _mosaic(shares: list[_Share], plan: Plan) -> Frame:
    """All their tiles as one frame. Those of small images are padded."""
    shapes = [(len(s.origins), len(s.inside) // len(s.origins), *s.inside.shape[1:]) for s in shares]
    size = np.max(shapes, axis=0)[1:]

    def stacked(name: str) -> np.ndarray:
        padded = []
        for share, shape in zip(shares, shapes, strict=True):
            lead = (array := getattr(share, name)).shape[:-3]
            gaps = [(0, 0)] * (len(lead) + 1) + [(0, gap) for gap in size - shape[1:]]
            padded.append(np.pad(array.reshape(lead + shape), gaps).reshape(*lead, -1, *size[1:]))
        return np.concatenate(padded, axis=-3)

    origins = np.concatenate([share.origins for share in shares])
    return Frame(
        stacked("image"), stacked("inside"), plan.geometry, plan.radius, None, origins, stacked("counts")
    )


def model_of(
    plan: Plan,
    fit: Fit,
    scaling: Scaling,
    reference: Reference,
    extent: Extent,
    warnings: tuple[str, ...],
    fill: str,
) -> Model:
    """The model of a `fit` to an image that `scaling` brings to the units of `reference`.

    `fill` is what a solid fill was in that fit; see `fill_under`.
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
        **extent._asdict(),
        warnings=warnings,
        described=(described := fit.describe()) and described | {"fill": fill},
    )


def model_of_run(canvas: Canvas, plan: Plan, fits: list[Fit | None], warnings: tuple[str, ...]) -> Model:
    """A single frame's own classes. The frames of a series were fitted apart, so they are pooled anew."""
    if len(fits) > 1:
        pool = Pool(plan.method, plan.parameters, plan.n_clusters, 1)
        pool.add(canvas)
        return pool.model()
    t, fit = canvas.frames[0], fits[0]
    assert fit is not None
    fill, kind = _fill(canvas, t, plan), "unseen" if canvas.mask is None else "outside"
    if fill:
        fill, kind = (None, "class") if fit.estimates.get("fill") is None else (fill, "outside")
    sample = canvas.sample(t, canvas.geometry.steps, fill)
    assert sample is not None
    scalings, reference = _match_unpainted([sample.looks])
    return model_of(plan, fit, scalings[0], reference, Extent.of(canvas), warnings, kind)


def carried_centers(canvas: Canvas, model: Model) -> tuple[np.ndarray, list[bool]]:
    """The model's (T..., c, C) centres in the units of each frame, and whether each is too faint for them."""
    steps, centers = model.steps(canvas), np.zeros(canvas.layout.series_shape + model.centers.shape)
    faint = [False] * len(canvas.frames)
    for number, t in enumerate(canvas.frames):
        fill = fill_under(model, canvas, t, steps)
        if sample := canvas.sample(t, steps, fill):
            complete = _is_organ(model.ndim, model.n_clusters, outlined=bool(fill) or canvas.mask is not None)
            scaling = model.reference.match(sample.looks, complete=complete)
            centers[t] = scaling.undo(model.centers)
            faint[number] = model.reference.is_faint(scaling(sample.looks), model.centers)
    return centers, faint
