"""Fits a model to outlined examples."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from .._arrays.geometry import Box, corner, grow, relative
from .._arrays.intensity import usable_pixels
from .._arrays.named import aligned
from .._compute.progress import stage
from .._models.fitting import fit_model
from .._models.image_set import ImageSet, one_for_each
from .._run.backends import read_boxes
from ..analysis.tiles import halved
from ..image import FrameIndex, Image
from ..learning.training_samples import strokes_by_frame
from ..methods import DEFAULT_METHOD
from ..model import EXAMPLES, Model
from ..outlines import TRAITS, Examples, Network
from ..parameters import TAUGHT_SENSITIVITY
from ..strokes import Strokes
from ..types import ArrayLike
from .bands import CORE, FAR, OF_STROKES, Region, bands_of, find_regions
from .network import pixel_size
from .prediction import Patch, Prediction, steps_of
from .trials import Trial, example_measures, learn_traits, whole_examples
from .tuning import Scene, tuned_layers

_CONTEXT = 48  # Pixels, at least the U-Net's, around a marked region: the objects at its edge must be whole.
_WINDOW = 2**22  # Of a frame with more pixels, a fit predicts only about this many around each region.
_POOR = 0.5  # An F1 score on the examples themselves that is worth a warning.

Regions = dict[FrameIndex, list[Region]]


class Sample(NamedTuple):
    """The surroundings of a marked region or of a stroke, which lies at `inner`. A stroke has no `marked`."""

    patch: Patch
    unaided: np.ndarray
    bands: np.ndarray
    inner: Box
    marked: np.ndarray | None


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
    with stage(0, 0.15):
        pixels = fit_model(images, None, taught, None, DEFAULT_METHOD, {}, features)
    pixels = replace(pixels, strokes=(), warnings=())  # Neighbouring bands may well look alike.
    thickness, samples = _thickness(images, regions, pixels), list[Sample]()
    context = _CONTEXT * max(pixel_size(thickness), 1)
    used = [(number, bands) for number, bands in enumerate(taught) if bands]
    for place, (number, bands) in enumerate(used):
        with (
            stage(*0.15 + 0.15 * np.array([place, place + 1]) / len(used)),
            images.open(number) as (image, _),
        ):
            samples += _samples(image, regions.get(number, {}), bands, kept[number], pixels, context)
    with stage(0.3, 0.9):
        network = _network(samples, thickness)
    with stage(0.9, 1):
        traits, score = learn_traits(list(_trials(samples, network, thickness)), _colour(pixels))
    poor = (
        f"the model finds even its own examples poorly (F1 score {score:.2f}). Check that every object in "
        "the marked regions is outlined, and that what is not marked holds -1"
    )
    return replace(
        pixels,
        method=EXAMPLES,
        classes=(1, 2),
        names=("background", "object"),
        centers=pixels.centers[[0, -1]],
        parameters={"sensitivity": sensitivity},
        strokes=tuple(kept),
        warnings=tuple(dict.fromkeys([*images.warnings, *[poor] * (score < _POOR)])),
        classifier=None,
        examples=tuple(examples),
        pixels=pixels,
        traits=traits,
        network=network,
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


def _thickness(images: ImageSet, regions: dict[int, Regions], pixels: Model) -> float:
    """About half the width of the examples."""
    shapes = []
    for number, own in regions.items():
        with images.open(number) as (image, _):
            steps = steps_of(image, pixels)
        shapes += [example_measures(region.marked, steps) for each in own.values() for region in each]
    return float(np.exp(np.median(whole_examples(shapes)[:, TRAITS.index("thickness")])))


def _samples(
    image: Image, regions: Regions, bands: Strokes, painted: Strokes | None, pixels: Model, context: float
) -> Iterator[Sample]:
    """Predict each marked region and each stroke, with that many pixels around it."""
    shape, colour = image.layout.volume_shape, _colour(pixels)
    margin = tuple(np.ceil(context / steps_of(image, pixels)).astype(int).tolist())
    around = tuple(length // 2 for length in halved(shape, _WINDOW))
    strokes = strokes_by_frame(image, painted) if painted else {}
    for t, (points, numbers) in strokes_by_frame(image, bands).items():
        stroked = find_regions(strokes[t][0], 0 * strokes[t][1]) if t in strokes else []
        window, seen = None, None
        for place, marked in [*regions.get(t, []), *((each.box, None) for each in stroked)]:
            box, inner = grow(place, margin, shape)
            if not (window and seen and _holds(window, box)):
                window = grow(box, around if math.prod(shape) > _WINDOW else shape, shape)[0]
                seen = Prediction.of(_part(image, t, window), pixels, colour)
            if seen.fits[()]:
                patch, unaided = (
                    seen.patch((), relative(box, window)),
                    seen.unaided((), relative(box, window)),
                )
                own, local = np.zeros(unaided.shape, np.uint8), points - corner(place)
                within = ((local >= 0) & (local < np.c_[list(own[inner].shape)])).all(axis=0)
                own[inner][*local[:, within]] = numbers[within]
                if (own := own * patch.usable).any():
                    yield Sample(patch, unaided.copy(), own, inner, marked)


def _colour(pixels: Model) -> np.ndarray:
    """As in `Traits`."""
    return np.asarray(pixels.centers[-1] - pixels.centers[0])


def _network(samples: list[Sample], thickness: float) -> Network:
    spreads = [each.patch.channels[0][each.bands > 0].std() for each in samples if each.marked is not None]
    size, contrast = pixel_size(thickness), max(float(np.max(spreads)), 1e-6)
    scenes = [Scene.of(each.patch.inputs(size, contrast), each.bands) for each in samples]
    return Network(tuned_layers(scenes), size, contrast)


def _trials(samples: list[Sample], network: Network, thickness: float) -> Iterator[Trial]:
    """Propose objects in each marked region."""
    for patch, unaided, _, inner, marked in samples:
        if marked is not None:
            yield Trial.of(marked, patch.view(network, unaided, thickness), inner)


def _holds(outer: Box, box: Box) -> bool:
    return all(a.start <= b.start and b.stop <= a.stop for a, b in zip(outer, box, strict=True))


def _part(image: Image, t: FrameIndex, box: Box) -> Image:
    """A box of one frame, as an image of its own, in memory."""
    (data, mask), axes = read_boxes(image, t, [box])[0], "S" if image.layout.is_colour else "C"
    spacing = None if image.spacing is None else image.geometry.spacing
    return Image(data, f"{axes}ZYX", spacing, mask=mask, unit=image.unit, modality=image.modality)
