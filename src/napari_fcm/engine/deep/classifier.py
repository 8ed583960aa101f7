"""`DeepClassifier`: what a model has learned from the network's features."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._documents import entry, numbers
from ..messages import Message, Remedy
from .weights import NETWORK, REVISION

#: The values of `fit`'s ``features``.
CLASSIC, DEEP = FEATURES = "classic", "deep"
#: The layers whose output is used, and the number of features in each.
LAYERS, WIDTH = (4, 8, 12), 384


def is_deep(features: object, has_strokes: bool) -> bool:
    """Check `fit`'s ``features``."""
    if not isinstance(features, str) or features not in FEATURES:
        raise ValueError(f"features must be {CLASSIC!r} or {DEEP!r}, not {features!r}")
    if features == DEEP and not has_strokes:
        raise ValueError(Message("deep features are learned from strokes", Remedy("strokes")))
    return features == DEEP


def colour_groups(channels: int) -> list[list[int]]:
    """The channels that the network sees as red, green and blue, in each of its passes.

    Examples
    --------
    >>> colour_groups(1), colour_groups(5)
    ([[0, 0, 0]], [[0, 1, 2], [3, 4, 3]])
    """
    groups = (range(first, min(first + 3, channels)) for first in range(0, channels, 3))
    return [(list(group) * 3)[:3] for group in groups]


@dataclass(frozen=True, eq=False)
class DeepClassifier:
    """A change to the evidence of the classic classifier, for c classes and D deep features."""

    blend: float  # The share that the strokes gave to deep features, 0 to 1. Both arrays include it.
    classic: np.ndarray  # It is added to the classic classifier's coefficients.
    coefficients: np.ndarray  # (c, D)
    contrast: float  # The least range among the painted frames, in the model's units.

    def to_dict(self) -> dict[str, Any]:
        arrays = {"classic": self.classic.tolist(), "coefficients": self.coefficients.tolist()}
        return {"network": NETWORK, "revision": REVISION} | vars(self) | arrays

    @classmethod
    def from_dict(cls, document: Any, classic_shape: tuple[int, ...], channels: int) -> "DeepClassifier":
        network, revision = entry(document, "network", str), entry(document, "revision", str)
        if (network, revision) != (NETWORK, REVISION):
            raise ValueError(
                f"its deep features are from revision {revision[:7]} of {network}, but this release has "
                f"revision {REVISION[:7]} of {NETWORK}. If a later release wrote it, upgrade napari-fcm"
            )
        count = len(colour_groups(channels)) * len(LAYERS) * WIDTH
        classic = numbers(document, "classic", classic_shape)
        coefficients = numbers(document, "coefficients", (classic_shape[0], count))
        blend, contrast = entry(document, "blend", float), entry(document, "contrast", float)
        if not (
            0 <= blend <= 1 and contrast >= 0 and max(abs(classic).max(), abs(coefficients).max()) < 1e12
        ):
            raise ValueError("its deep classifier holds a value that is out of range")
        return cls(blend, classic, coefficients, contrast)
