"""Fits a model to outlined examples."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from .._arrays.geometry import corner, grow
from .._arrays.intensity import usable_pixels
from .._arrays.named import aligned
from .._arrays.slabs import as_array
from .._compute.progress import stage
from .._models.fitting import fit_model
from .._models.image_set import ImageSet, one_for_each
from .._run.backends import read_boxes
from ..image import FrameIndex, Image
from ..learning.training_samples import strokes_by_frame
from ..methods import DEFAULT_METHOD
from ..model import EXAMPLES, Model
from ..outlines import TRAITS, Examples, Traits
from ..parameters import TAUGHT_SENSITIVITY
from ..strokes import Strokes
from ..types import ArrayLike
from .bands import CORE, FAR, OF_STROKES, Region, bands_of, find_regions
from .finding import example_measures, matches, traits_of
from .proposals import Maps, propose
from .run import Prediction

_CONTEXT = (
    48  # Pixels around a marked region that are split with it, so that the objects at its edge are whole.
)

Regions = dict[FrameIndex, list[Region]]


def fit_examples(
    images: ImageSet,
    objects: Sequence[ArrayLike],
    strokes: Sequence[ArrayLike] | None,
    parameters: Mapping[str, Any],
    features: str,
) -> Model:
    """The arguments are those of `fit`."""
    if others := [name for name in parameters if name != "sensitivity"]:
        raise ValueError(f"{others[0]} is for an unaided run, so it cannot be given with objects")
    sensitivity = TAUGHT_SENSITIVITY.check(parameters.get("sensitivity", 0.0))
    outlined, painted = (
        one_for_each(objects, "objects", images.count),
        one_for_each(strokes, "strokes", images.count),
    )
    examples: list[Examples | None] = [None] * images.count
    kept: list[Strokes | None] = [None] * images.count
    taught: list[Strokes | None] = [None] * images.count
    regions: dict[int, Regions] = {}
    for number, source in enumerate(images.sources):
        if outlined[number] is None and painted[number] is None:
            continue
        with images.open(number) as (image, _):
            own: Regions = {}
            if outlined[number] is not None:
                examples[number] = marks = _on(image, Examples, outlined[number], "objects", source)
                own = _regions(image, marks)
            if painted[number] is not None:
                kept[number] = _on(image, Strokes, painted[number], "strokes", source)
            taught[number] = _bands(image, own, kept[number])
            if own:
                regions[number] = own
    if not any(
        region.marked.max() > 0 for own in regions.values() for each in own.values() for region in each
    ):
        raise ValueError("objects holds no object: give each example a number from 1")
    if {band for each in taught if each for band in np.unique(each.runs[:, 2]).tolist()} <= {FAR, CORE}:
        raise ValueError("no example has an edge: mark the background around the objects with 0")
    with stage(0, 0.5):
        pixels = fit_model(images, None, taught, None, DEFAULT_METHOD, {}, features)
    pixels = replace(pixels, strokes=(), warnings=())  # Neighbouring bands may well look alike.
    with stage(0.5, 1):
        traits = _traits(images, regions, pixels)
    return replace(
        pixels,
        method=EXAMPLES,
        classes=(1, 2),
        names=("background", "object"),
        centers=pixels.centers[[0, -1]],
        parameters={"sensitivity": sensitivity},
        strokes=tuple(kept),
        warnings=tuple(dict.fromkeys(images.warnings)),
        classifier=None,
        examples=tuple(examples),
        pixels=pixels,
        traits=traits,
    )


def _on(image: Image, kind: Any, marks: ArrayLike, name: str, source: str | None) -> Any:
    """`Strokes` or `Examples`, in the shape of the image's labels."""
    runs, wanted = kind.of(aligned(marks, image.source, name), source or ""), image.layout.label_shape
    if [length for length in runs.shape if length != 1] != [length for length in wanted if length != 1]:
        raise ValueError(f"the shape of {name} is {runs.shape}, but this image needs {wanted}")
    return replace(runs, shape=wanted)


def _regions(image: Image, examples: Examples) -> Regions:
    """What is marked in each frame. Pixels outside the mask count as not marked."""
    found = {t: find_regions(at, values - 1) for t, (at, values) in strokes_by_frame(image, examples).items()}
    for t, regions in found.items():
        for region, piece in zip(regions, read_boxes(image, t, [each.box for each in regions]), strict=True):
            if (usable := usable_pixels(*piece, None)) is not None:
                if region.marked.max() > 0 and not (region.marked[usable] > 0).any():
                    raise ValueError("the objects of a marked region lie outside the mask, or on NaN")
                region.marked[~usable] = -1
    return found


def _bands(image: Image, regions: Regions, strokes: Strokes | None) -> Strokes:
    """The bands of the examples, as strokes. Painted `strokes` add to them, but do not overrule them."""
    layout, steps = image.layout, np.nan_to_num(image.geometry.steps, posinf=1)
    places, values = [np.empty(0, int)], [np.empty(0, np.uint8)]
    for t, region in ((t, region) for t, own in regions.items() for region in own):
        bands = bands_of(region, steps / steps.min(), layout.volume_shape)
        points = dict(zip("ZYX", np.array(np.nonzero(bands)) + corner(region.box), strict=True))
        times = iter(t)
        index = [points[letter] if letter in points else next(times) for letter in layout.label_axes]
        places.append(np.ravel_multi_index(index, layout.label_shape))
        values.append(bands[bands > 0])
    if strokes:
        if (highest := strokes.values.max(initial=0)) >= len(OF_STROKES):
            raise ValueError(
                "with objects, strokes must be 1 (background), 2 (inside an object) or 3 (a boundary between "
                f"objects), not {highest}"
            )
        places.append(np.ravel_multi_index(tuple(strokes.index), strokes.shape))
        values.append(OF_STROKES[strokes.values])
    flat, first = np.unique(np.concatenate(places), return_index=True)
    return Strokes.at(layout.label_shape, flat, np.concatenate(values)[first])


def _traits(images: ImageSet, regions: dict[int, Regions], pixels: Model) -> Traits:
    """Measure the examples, and try each way of splitting on them."""
    colour = pixels.centers[-1] - pixels.centers[0]
    thickness = _thickness(images, regions)
    measures, scores = [], []
    for place, (number, own) in enumerate(regions.items()):
        with stage(place / len(regions), (place + 1) / len(regions)), images.open(number) as (image, _):
            for t, frame_regions in own.items():
                seen = Prediction.of(_frame(image, t), pixels, colour)
                steps, size = seen.frames.steps, seen.pixel_size
                for region in frame_regions if seen.fits[0] else ():
                    margin = tuple(np.ceil(_CONTEXT / steps).astype(int).tolist())
                    box, inner = grow(region.box, margin, image.layout.volume_shape)
                    maps, unaided = seen.within(0, (), box, thickness / size)
                    measures.append(
                        example_measures(region, Maps(*(each[inner] for each in maps)), steps, size)
                    )
                    scores += [
                        matches(region, way[inner]) for way in propose(maps, unaided, steps, thickness / size)
                    ]
    return traits_of(measures, scores, colour)


def _thickness(images: ImageSet, regions: dict[int, Regions]) -> float:
    """That of the examples. It is needed before the maps, since it says how much they are smoothed."""
    rows = []
    for number, own in regions.items():
        with images.open(number) as (image, _):
            steps = np.nan_to_num(image.geometry.steps, posinf=1)
        for region in (region for each in own.values() for region in each):
            blank = np.zeros(region.marked.shape, np.float32)
            rows.append(
                example_measures(region, Maps(blank, blank, blank, blank, blank == 0), steps / steps.min(), 1)
            )
    found = np.concatenate(rows)
    whole = found[:, -1] == 0
    return float(np.exp(np.median(found[whole if whole.any() else slice(None), TRAITS.index("thickness")])))


def _frame(image: Image, t: FrameIndex) -> Image:
    """One frame of a series, as an image of its own."""
    if not t:
        return image
    layout, times = image.layout, iter(t)
    index = tuple(next(times) if letter == "T" else slice(None) for letter in image.axes or layout.axes)
    mask = image.mask
    if mask is not None and tuple(mask.shape) == layout.label_shape:
        mask = mask[*(part for part, letter in zip(index, layout.axes, strict=True) if letter != "C")]
    axes = (image.axes or layout.axes).replace("T", "")
    return replace(
        image, data=as_array(image.data, "image")[index], axes=axes, mask=mask, times=None, source=None
    )
