"""What ``segment(..., brain=True)`` adds before and after the run, and the warning for a head without it."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import scipy  # It loads its submodules when they are first used.

from .._arrays.inputs import inside_mask, is_lazy
from .._arrays.slabs import as_array
from .._compute.progress import stage
from ..image import Image
from ..messages import Message, Remedy
from ..methods import DEFAULT_METHOD
from ..model import Names
from ..result import Segmentation
from ..types import Array, ArrayLike
from . import anatomy
from .extraction import extract_brain, scan_steps
from .names import CSF, GREY_MATTER, TISSUES, WHITE_MATTER

#: Each tissue's share of the volume inside the skull. The limits are wide, to allow for age and disease.
_SHARES = {CSF: (0.02, 0.45), GREY_MATTER: (0.25, 0.7), WHITE_MATTER: (0.15, 0.55)}
_DEEPER = 1.15  # White matter lies at least this many times as deep as the other tissues do.
_CHECK_THE_MASK = "check the mask against the scan"
_CORRECTED_MASK = Remedy("mask", "with a corrected one")


def with_brain_mask(image: Image) -> Image:
    """With the mask that it has, or else with an extracted one."""
    scan_steps(image)
    return image if image.mask is not None else replace(image, mask=extract_brain(image))


def segment_tissues(
    image: Image, method: str, parameters: Mapping[str, Any], centers: ArrayLike, names: Names
) -> Segmentation:
    """Three classes within the mask.

    The default method runs twice: to find the gain, and then with the centres held where they lie in the
    corrected scan's histogram. Where a scan has little CSF, free centres jump with the noise and the gain.
    """
    from .._models.unaided import segment_unaided

    if method == DEFAULT_METHOD:
        parameters = {**parameters, "field": parameters.get("field") or "gain"}
    if method != DEFAULT_METHOD or centers is not None or image.priors is not None:
        return segment_unaided(image, 3, method, parameters, centers, names)
    with stage(0, 0.5):
        values = _values_within(image, image.mask)  # Zeros may be the blank around a stripped brain.
        first = segment_unaided(image, 3, method, parameters, _fuzzy_centres(values[values != 0]), names)
    corrected = replace(image, data=first.corrected(image.data))
    if (centres := _fuzzy_centres(_values_within(corrected, first.labels))) is None:
        return first
    with stage(0.5, 1):
        result = segment_unaided(image, 3, method, {**parameters, "max_iter": 0}, centres, names)
    result.parameters = first.parameters | {"centers": None}  # Another scan must find its own.
    return result


def _values_within(image: Image, mask: ArrayLike) -> np.ndarray:
    volume = anatomy.first_volume(image)
    inside = inside_mask(np.asarray(image.layout.mask_frames(as_array(mask, "mask"))))
    return np.asarray(volume[inside.reshape(volume.shape) & np.isfinite(volume)])


def _fuzzy_centres(values: np.ndarray) -> np.ndarray | None:
    """Three centres for the values' percentiles, or None if they hardly differ.

    Fuzzy c-means draws the middle one towards the broad class of CSF and its partial volumes. A few steps in
    which each class has its own spread and share correct that. Many steps would drift.
    """
    if not len(values) or len(np.unique(values := np.percentile(values, np.linspace(0.5, 99.5, 1000)))) < 4:
        return None
    centres, least = np.linspace(values[0], values[-1], 3), 1e-9 * np.ptp(values)
    for _ in range(200):
        closeness = np.maximum(np.abs(values - centres[:, None]), least) ** -2
        weights = (closeness / closeness.sum(axis=0)) ** 2
        centres = weights @ values / weights.sum(axis=1)
    weights = 1.0 * (weights == weights.max(axis=0))
    for _ in range(10):
        sizes = weights.sum(axis=1, keepdims=True) + 1e-9
        means = weights @ values[:, None] / sizes
        variances = (weights * (values - means) ** 2).sum(axis=1, keepdims=True) / sizes + least**2
        log_odds = np.log(sizes / variances**0.5) - (values - means) ** 2 / (2 * variances)
        weights = scipy.special.softmax(log_odds, axis=0)
    return np.sort(means[:, 0]) if sizes.min() > 1 else centres


def head_warnings(image: Image) -> tuple[str, ...]:
    """A warning, if an image without a mask is an MR scan of a whole head."""
    may_be = image.mask is None and image.modality in ("", "MR") and not is_lazy(image.data)
    if not (may_be and anatomy.has_size_of_head(image)):
        return ()
    if not anatomy.has_skull(anatomy.first_volume(image), scan_steps(image)):
        return ()
    problem = "this looks like a whole head, so the classes include the scalp and the skull"
    return (Message(problem, Remedy("brain", "to measure the brain's tissues"), Remedy("mask")),)


def name_tissues(result: Segmentation, image: Image) -> None:
    """Name the classes of a result, unless they have names, and add any doubts to its warnings."""
    steps, layout = scan_steps(image), image.layout

    def as_volume(array: Array) -> np.ndarray:
        return np.asarray(layout.label_frames(array)).reshape(layout.volume_shape)

    labels = as_volume(result.labels)
    millilitres = np.bincount(labels.ravel(), minlength=256)[list(result.classes)] * steps.prod() / 1000
    notes: list[str] = []
    if result.names == ("class 1", "class 2", "class 3"):
        volume = anatomy.first_volume(image.t1_weighted())
        if result.bias_kind == "gain":
            volume = volume / as_volume(result.bias_field)
        tissues, notes = _tissues(volume, labels, steps)
        result.names = tissues or result.names
    result.warnings += (*notes, *_volume_warnings(dict(zip(result.names, millilitres, strict=True))))
    result.parameters["brain"] = True


def _tissues(volume: np.ndarray, labels: np.ndarray, steps: np.ndarray) -> tuple[tuple[str, ...], list[str]]:
    """The tissue of each of three classes, or none if that is in doubt, and any warning.

    White matter lies deepest. It is the brightest tissue in a T1, and the darkest in an adult's T2 or PD. In
    a FLAIR the brightest class also lies deep, but its brighter part is the cortex. So in a T1, voxels from
    the 70th to the 90th percentile must also lie deeper than those from the 30th to the 60th.
    """
    (values, _), (labels, steps) = anatomy.coarse(volume, steps), anatomy.coarse(labels, steps)
    inside = (labels > 0) & np.isfinite(values)
    depths, classes = anatomy.depth_in(inside, steps)[inside], labels[inside] - 1
    if len(np.unique(classes)) == 3 and len(depths) > 100:
        # Prior maps and models give the classes an order of their own.
        ranks = np.argsort(np.argsort(np.bincount(classes, values[inside]) / np.bincount(classes)))
        tenths = np.array_split(depths[np.argsort(values[inside], kind="stable")], 10)
        middle, bright = (np.median(np.concatenate(part)) for part in (tenths[3:6], tenths[7:9]))
        first, second, third = (np.median(depths[ranks[classes] == rank]) for rank in range(3))
        if bright > _DEEPER * middle and third > max(first, second):
            return tuple(TISSUES[rank] for rank in ranks), []
        if first > _DEEPER * max(second, third):
            return tuple(TISSUES[2 - rank] for rank in ranks), [
                "the scan looks T2- or PD-weighted, so its darkest class is named white matter and its "
                "brightest CSF; a T1-weighted scan gives a better mask and better volumes"
            ]
    problem = (
        "the classes do not lie as the tissues of a T1- or T2-weighted brain do, so they are not named; "
        f"use a T1-weighted scan, and {_CHECK_THE_MASK}"
    )
    return (), [problem]


def _volume_warnings(millilitres: Mapping[str, float]) -> list[str]:
    total = sum(millilitres.values())
    if not anatomy.SMALLEST_BRAIN < total < anatomy.LARGEST_BRAIN:
        problem = (
            f"the mask holds {total:,.0f} mL, but a whole brain after birth has {anatomy.SMALLEST_BRAIN} to "
            f"{anatomy.LARGEST_BRAIN:,}; {_CHECK_THE_MASK}, and check the voxel size"
        )
        return [Message(problem, _CORRECTED_MASK, Remedy("spacing"))]
    unusual = [
        f"{name} is {millilitres[name] / total:.0%} (expected {low:.0%} to {high:.0%})"
        for name, (low, high) in _SHARES.items()
        if name in millilitres and not low <= millilitres[name] / total <= high
    ]
    problem = f"these shares are unlikely in a brain: {', '.join(unusual)}; {_CHECK_THE_MASK}"
    return [Message(problem, _CORRECTED_MASK)] if unusual else []
