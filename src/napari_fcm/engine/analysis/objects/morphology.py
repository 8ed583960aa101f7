"""The connected components of a mask, and its dilation."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from ...features.separable import maximum
from ..runs import Runs


def connected_runs(mask: np.ndarray, diagonal: bool, by_plane: bool = False) -> Runs:
    """The components of a (Z, Y, X) mask, numbered from 1. With `by_plane`, none reaches along Z."""
    structure = ndimage.generate_binary_structure(3, 3 if diagonal else 1)
    structure[::2] &= not by_plane and len(mask) > 1
    return Runs.of(ndimage.label(mask, structure, np.int32)[0])


def dilated(mask: np.ndarray, radii: Sequence[int]) -> np.ndarray:
    """The pixels that have some of a (Z, Y, X) mask in the box around them."""
    return maximum(mask.astype(np.float32), radii) > 0
