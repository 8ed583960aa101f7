"""What `segment` returns."""

import functools
import math
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from ._arrays.axes import Layout

if TYPE_CHECKING:
    from ._run.pipeline import Fit


class SegmentationWarning(UserWarning):
    """A run finished, but a frame was blank or the centres had not come to rest."""


class Volumes(Protocol):
    """The per-pixel outputs of a run, as NumPy or dask arrays in the order (T..., Z, Y, X)."""

    def labels(self) -> Any: ...

    def memberships(self) -> Any:
        """With the class axis first."""

    def field(self) -> Any: ...


def field_kind(fits: "list[Fit | None]") -> str | None:
    """The kind of field that a series reports: the one that most of its frames have."""
    kinds = [fit.model.field.kind for fit in fits if fit and fit.model.field]
    return max(sorted(set(kinds)), key=kinds.count, default=None)


def field_values(fit: "Fit | None", kind: str | None, box: tuple[slice, ...]) -> np.ndarray:
    """One frame's field over a box, in the image's units; neutral if it has none of this kind."""
    axes = [np.arange(part.start, part.stop) for part in box]
    if fit is None or fit.model.field is None or fit.model.field.kind != kind:
        return np.full([len(axis) for axis in axes], kind == "gain", np.float32)
    values = fit.model.field.on_grid(*axes)
    return values if kind == "gain" else values * np.float32(fit.scale.span)


class Segmentation:
    """The result of `segment`.

    For a series, `centers`, `n_iter`, `converged` and `objective` gain the T axes in front, and `estimates`
    is a list. For a dask or zarr image the per-pixel outputs are dask arrays.

    Attributes
    ----------
    labels : ndarray of uint8
        The image's shape without C: 1..c by rising intensity, 0 outside the mask.
    centers : ndarray
        (c,) or (c, channels), in the image's units. A frame with fewer classes repeats its last centre, and
        one with no usable pixel has NaN.
    n_clusters : int
        The number of classes, c.
    n_iter : int
        Updates of the centres.
    converged : bool
        Whether the centres came to rest within ``max_iter``.
    objective : float
        The method's objective per pixel at its last update, on intensities scaled to 0..1.
    bias_kind : {"gain", "background", None}
        Whether `bias_field` multiplies the image or is added to it.
    estimates : dict
        What the method chose from the image.
    parameters : dict
        ``segment(image, mask=mask, **parameters)`` repeats the run. It can be saved as JSON.
    axes : str
        The image's axes.
    warnings : tuple of str
        The warnings that the run gave.
    """

    def __init__(
        self,
        layout: Layout,
        fits: "list[Fit | None]",
        volumes: Volumes,
        n_clusters: int,
        parameters: dict[str, Any],
        warnings: tuple[str, ...],
    ) -> None:
        self._layout, self._fits, self._volumes = layout, fits, volumes
        self.n_clusters, self.parameters, self.warnings, self.axes = (
            n_clusters,
            parameters,
            warnings,
            layout.axes,
        )
        self.labels = layout.restore(volumes.labels())
        self.bias_kind = field_kind(fits)
        self.centers = self._per_frame([self._centers(fit) for fit in fits])
        self.n_iter = self._per_frame([fit.model.n_iter if fit else 0 for fit in fits])
        self.converged = self._per_frame([fit.model.converged if fit else True for fit in fits])
        self.objective = self._per_frame([fit.model.objective if fit else math.nan for fit in fits])
        estimates = [fit.model.estimates if fit else {} for fit in fits]
        self.estimates: Any = estimates if layout.is_series else estimates[0]

    def _centers(self, fit: "Fit | None") -> np.ndarray:
        centers = np.full((self.n_clusters, self._layout.n_channels), np.nan)
        if fit:
            rows = fit.order[np.minimum(np.arange(self.n_clusters), len(fit.order) - 1)]
            centers = fit.scale.to_image(fit.model.centers[rows])
        return centers if "C" in self.axes else centers[:, 0]

    def _per_frame(self, values: list[Any]) -> Any:
        if not self._layout.is_series:
            return values[0]
        return np.reshape(values, self._layout.series_shape + np.shape(values[0]))

    @functools.cached_property
    def memberships(self) -> Any:
        """float32, (c, *labels.shape), built on first use. They sum to 1 in the mask and to 0 outside."""
        return self._layout.restore(self._volumes.memberships())

    @functools.cached_property
    def bias_field(self) -> Any:
        """float32, of the labels' shape: a gain around 1, a background in the image's units, or None."""
        return self._layout.restore(self._volumes.field()) if self.bias_kind else None

    def corrected(self, image: Any) -> Any:
        """The segmented `image` with the bias field taken out, as float32."""
        if tuple(image.shape) != self._layout.shape:
            raise ValueError(
                f"the image has shape {image.shape}, but one of {self._layout.shape} was segmented"
            )
        if isinstance(self.labels, np.ndarray):
            image = np.asarray(image)
        elif not hasattr(image, "dask"):
            import dask.array

            image = dask.array.from_array(image)
        image = image.astype(np.float32)
        if self.bias_kind is None:
            return image
        with_channels = tuple(None if letter == "C" else slice(None) for letter in self.axes)
        field = self.bias_field[with_channels]
        if self._layout.has_alpha:
            colour = np.reshape(
                [True, True, True, False], [4 if letter == "C" else 1 for letter in self.axes]
            )
            field = np.where(colour, field, np.float32(self.bias_kind == "gain"))
        if self.bias_kind == "background":
            return image - field
        zeros = np.array([fit.scale.to_image(fit.scale.zero) if fit else 0 for fit in self._fits], np.float32)
        zero = self._layout.restore(zeros.reshape(*self._layout.series_shape, 1, 1, 1))[with_channels]
        return (image - zero) / field + zero

    def __repr__(self) -> str:
        method = self.parameters["method"]
        return f"Segmentation(method={method!r}, n_clusters={self.n_clusters}, shape={self.labels.shape})"
