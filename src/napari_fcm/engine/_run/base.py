"""What the in-memory run and the lazy one both do."""

from typing import Protocol

import numpy as np

from .._arrays.frame import Frame
from .._arrays.geometry import Box
from ..image import FrameIndex
from ..solvers.base import Fit
from ..types import Array
from .pipeline import Maps, Plan


class Outputs(Protocol):
    """What a result is made of: NumPy or dask arrays in the order (T..., Z, Y, X)."""

    fits: list[Fit | None]  # One for each frame; None where a frame has no usable pixel.

    def labels(self) -> Array: ...

    def maps(self, name: Maps) -> Array:
        """With the class axis first."""

    def field(self, channel: int) -> Array: ...


class Run(Outputs, Protocol):
    """An image with its mask and priors, which has its `Outputs` once it is fitted."""

    def training_frame(
        self, t: FrameIndex, radius: int, tiles: int | None, faint: bool = False
    ) -> Frame | None:
        """Frame `t` or, given `tiles`, its mosaic (see `Method.faint`). None if it has no usable pixel."""

    def fit(self, plan: Plan, centers: np.ndarray | None) -> None:
        """Fit each frame, from any (T..., c, C) starting `centers`."""


def field_kind(fits: list[Fit | None]) -> str | None:
    """The kind of field that a series reports: the one that most of its frames have."""
    kinds = [fit.fields[0].kind for fit in fits if fit and fit.fields]
    return max(sorted(set(kinds)), key=kinds.count, default=None)


def field_values(fit: Fit | None, kind: str | None, channel: int, box: Box) -> np.ndarray:
    """One channel's field over a box, in the image's units; neutral if the frame has none of this kind."""
    axes = [np.arange(part.start, part.stop) for part in box]
    if fit is None or not fit.fields or fit.fields[0].kind != kind:
        return np.full([len(axis) for axis in axes], kind == "gain", np.float32)
    values = fit.fields[channel % len(fit.fields)].on_grid(*axes)
    return values if kind == "gain" else values * np.float32(fit.scale.span)
