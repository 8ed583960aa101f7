"""Fits a model to a set of images, unaided or from strokes."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from .._arrays.intensity import spread_indices
from .._arrays.named import aligned
from .._arrays.slabs import as_array
from .._compute.progress import stage
from ..deep.classifier import CLASSIC, is_deep
from ..deep.samples import deep_sample
from ..deep.training import train_deep
from ..deep.weights import download_weights, find_weights
from ..features.bank import Bank
from ..image import Image
from ..learning.teaching import teach
from ..learning.training_samples import cached_sampler, strokes_by_frame, training_sample
from ..methods import DEFAULT_METHOD, check_request
from ..model import STROKES, Calibration, Model, class_names, feature_steps
from ..parameters import N_CLUSTERS, TAUGHT_SENSITIVITY
from ..strokes import Strokes
from ..types import ArrayLike, Labels
from .applying import apply_model
from .image_set import ImageSet, one_for_each
from .pooling import Pool
from .unaided import segment_unaided

MAX_PAINTED_CHANNELS = 32  # Each has some 45 features, and a fit solves for all of them at once.
_UNPAINTED_IMAGES = 4  # The most images without strokes from which a fit takes pixels.


def fit_model(
    images: ImageSet,
    n_clusters: int | str | None,
    strokes: Sequence[ArrayLike] | None,
    start: Sequence[ArrayLike] | None,
    method: str,
    parameters: Mapping[str, Any],
    features: str = CLASSIC,
) -> Model:
    """The arguments are those of `fit`."""
    deep = is_deep(features, strokes is not None)
    painted, earlier = (
        one_for_each(strokes, "strokes", images.count),
        one_for_each(start, "start", images.count),
    )
    if strokes is None:
        if start is not None:
            raise ValueError("start is a result for strokes to correct, but there are no strokes")
        model = _unaided(images, N_CLUSTERS.default if n_clusters is None else n_clusters, method, parameters)
    elif n_clusters is not None and start is None:
        with stage(0, 0.4):
            unaided = _unaided(images, n_clusters, method, parameters).with_channel_names(())
        with stage(0.4, 1):
            model = _taught(images, painted, lambda number, image: apply_model(image, unaided).labels, deep)
    elif (
        (others := [name for name in parameters if name != "sensitivity"])
        or method != DEFAULT_METHOD
        or n_clusters is not None
    ):
        given = next(iter(others), "method" if n_clusters is None else "n_clusters")
        raise ValueError(
            f"{given} is for an unaided run, which strokes need only with n_clusters and no start"
        )
    else:
        sensitivity = TAUGHT_SENSITIVITY.check(parameters.get("sensitivity", 0.0))
        model = _taught(images, painted, lambda number, image: earlier[number], deep)
        model = model.with_sensitivity(sensitivity)
    notes = (*dict.fromkeys(images.warnings), *model.warnings)
    return replace(model, warnings=notes).with_channel_names(images.channel_names)


def _unaided(images: ImageSet, n_clusters: int | str, method: str, parameters: Mapping[str, Any]) -> Model:
    count = images.count
    pool = Pool(*check_request(n_clusters, method, parameters), count)
    for number in range(count):
        with stage(0.8 * number / count, 0.8 * (number + 1) / count), images.open(number) as (image, _):
            if count == 1 and len(image.frame_indices) == 1:
                return segment_unaided(image, n_clusters, method, parameters).model
            pool.add(image)
    with stage(0.8, 1):
        return pool.model()


def _taught(
    images: ImageSet,
    painted: Sequence[ArrayLike],
    earlier: Callable[[int, Image], ArrayLike],
    deep: bool,
    fill_is_outside: bool = True,
) -> Model:
    """`earlier` gives the labels that the strokes on an image correct, or None."""
    unpainted = [number for number in range(images.count) if painted[number] is None]
    used = [number for number in range(images.count) if painted[number] is not None]
    used += [unpainted[i] for i in spread_indices(len(unpainted), _UNPAINTED_IMAGES)]
    kept: list[Strokes | None] = [None] * images.count
    samples, deep_samples, calibration, has_outside = [], [], None, False
    first = 0.0
    if deep and not find_weights():
        with stage(0, first := 0.4):
            download_weights()
    marks = np.linspace(first, 0.6, len(used) + 1).tolist()
    for place, number in enumerate(used):
        with stage(marks[place], marks[place + 1]), images.open(number) as (image, cache):
            if (channels := image.layout.n_channels) > MAX_PAINTED_CHANNELS:
                raise ValueError(f"strokes take at most {MAX_PAINTED_CHANNELS} channels, not {channels}")
            calibration = calibration or Calibration.of(image)
            bank, frames = Bank(feature_steps(image, calibration)), {}
            if painted[number] is not None:
                kept[number] = strokes = _checked_strokes(image, painted[number], images.sources[number])
                frames = strokes_by_frame(image, strokes)
            start = _start_frames(image, earlier(number, image))
            for t in frames or [image.frame_indices[len(image.frame_indices) // 2]]:
                sampler = cached_sampler(image, t, bank.steps, cache)
                given = frames.get(t), None if start is None else start[t]
                fill_is_outside = fill_is_outside and not sampler.is_flat_part_painted(*given)
                fill, pixels = sampler.fill_and_subject() if fill_is_outside else (None, sampler.whole)
                has_outside |= fill is not None or image.mask is not None
                if pixels:
                    samples.append(training_sample(image, t, bank, pixels, *given, cache))
                    if deep:
                        deep_samples.append(deep_sample(image, t, samples[-1], given[0], cache))
        if not fill_is_outside and any(sample.extractor.fill for sample in samples):
            return _taught(images, painted, earlier, deep, fill_is_outside=False)
    if not samples or calibration is None:
        raise ValueError("the mask is empty, or the images hold only NaN and infinity inside it")
    with stage(0.6, 1):
        classes, classifier, reference, centers, confused, scalings = teach(samples)
        added, told_apart = train_deep(deep_samples, scalings, classifier, classes) if deep else (None, set())
    numbers = {int(number) for strokes in kept if strokes for number in np.unique(strokes.runs[:, 2])}
    if lost := sorted(numbers - set(classes)):
        raise ValueError(f"the strokes of class {lost[0]} lie outside the mask, or on NaN")
    notes = tuple(
        f"the strokes of classes {a} and {b} cannot be told apart: they look alike in intensity, edges and "
        "texture. Check them for mistakes, paint more, or join the two classes"
        for a, b in confused
        if (a, b) not in told_apart
    )
    return Model(
        STROKES,
        classes,
        class_names(None, classes),
        centers,
        reference,
        {"sensitivity": 0.0},
        **calibration._asdict(),
        strokes=tuple(kept),
        warnings=notes,
        classifier=classifier,
        deep=added,
        described={"fill": "class" if not fill_is_outside else "outside" if has_outside else "unseen"},
    )


def _checked_strokes(image: Image, painted: ArrayLike, source: str | None) -> Strokes:
    strokes = Strokes.of(aligned(painted, image.source, "strokes"), source or "")
    return replace(strokes, shape=_labels_shape(image, strokes.shape, "strokes"))


def _labels_shape(image: Image, shape: tuple[int, ...], name: str) -> tuple[int, ...]:
    """The labels' shape, from which `shape` may differ only by axes of length 1."""
    wanted = image.layout.label_shape
    if [length for length in shape if length != 1] != [length for length in wanted if length != 1]:
        raise ValueError(f"the shape of {name} is {shape}, but this image needs {wanted}")
    return wanted


def _start_frames(image: Image, start: ArrayLike) -> Labels | None:
    """Earlier labels as (T..., Z, Y, X)."""
    if start is None:
        return None
    start = as_array(aligned(start, image.source, "start"), "start")
    return image.layout.label_frames(start.reshape(_labels_shape(image, start.shape, "start")))
