"""What `segment` returns."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ._arrays.inputs import is_lazy
from ._arrays.named import aligned
from ._arrays.slabs import as_array
from ._compute.watch import watched
from .image import Image
from .types import Array, ImageLike

if TYPE_CHECKING:
    from ._run.base import Outputs
    from .model import Model
    from .solvers.base import Fit


class SegmentationWarning(UserWarning):
    """A run finished, but its result is in doubt, as for a blank frame or for strokes that look alike."""


class Segmentation:
    """The result of `segment`.

    For a series, `centers`, `n_iter`, `converged` and `objective` gain the T axes in front, and `estimates`
    is a list. For a dask or zarr image the per-pixel outputs are dask arrays.

    Attributes
    ----------
    labels : ndarray of uint8
        The image's shape without C: one of `classes`, or 0 outside the mask or on a solid fill.
    objects : ndarray of int32 or None
        With a model from examples, the numbered objects, as `split_objects` gives them. `labels` is then 2 on
        the objects, and 1 on the background.
    classes : tuple of int
        1..c by rising intensity or in the order of any priors; with strokes or a model, its own numbers.
        `centers`, `memberships` and `fractions` follow this order.
    names : tuple of str
        One for each of `classes`.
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
        ``segment(image, mask=mask, **parameters)`` repeats an unaided run. It can be saved as JSON.
    axes : str
        The image's axes.
    warnings : tuple of str
        The warnings that the run gave.
    """

    def __init__(
        self,
        image: Image,
        channels: Sequence[int],
        run: "Outputs",
        classes: tuple[int, ...],
        names: tuple[str, ...],
        model: "Model | Callable[[], Model]",
        parameters: dict[str, Any],
        warnings: tuple[str, ...],
    ) -> None:
        """`channels` are those of the `image` on which the `run` worked, in its order."""
        from ._run.base import field_kind

        layout, fits = image.layout, run.fits
        self._layout, self._run, self._lazy = layout, run, is_lazy(image.data)
        self._named = image.source  # Other arrays are matched to the axes of an xarray.
        # Outputs follow the image's own channels. The first of a grey RGB picture stands for all three.
        self._channels = [channels.index(c) if c in channels else 0 for c in range(layout.n_channels)]
        spacing = None if image.spacing is None else np.asarray(image.spacing, float).tolist()
        first = {name: parameters[name] for name in ("n_clusters", "method")}
        parameters = first | {"axes": image.axes or None, "spacing": spacing} | parameters
        self.n_clusters, self.parameters, self.warnings = len(classes), parameters, warnings
        self.classes, self.names, self._model = classes, names, model
        self.axes, self.bias_kind = layout.axes, field_kind(fits)
        labels = run.labels()
        if classes[-1] != len(classes):
            renumbered = np.array([0, *classes], np.uint8).__getitem__
            labels = (
                renumbered(labels)
                if isinstance(labels, np.ndarray)
                else labels.map_blocks(renumbered, dtype=np.uint8)
            )
        self.labels = self._output(labels)
        objects = getattr(run, "objects", None)
        self.objects = None if objects is None else self._output(objects)
        self.centers = self._per_frame([self._centers(fit) for fit in fits])
        self.n_iter = self._per_frame([fit.n_iter if fit else 0 for fit in fits])
        self.converged = self._per_frame([fit.converged if fit else True for fit in fits])
        self.objective = self._per_frame([fit.objective if fit else math.nan for fit in fits])
        estimates = [fit.estimates if fit else {} for fit in fits]
        self.estimates: Any = estimates if layout.is_series else estimates[0]

    def _output(self, frames: Array) -> Array:
        """An array of the run's, in the image's order of axes, and lazy only if the image is."""
        if not self._lazy and not isinstance(frames, np.ndarray):
            out = np.empty(frames.shape, frames.dtype)
            watched(functools.partial(frames.store, out, lock=False, scheduler="threads"))
            frames = out
        return self._layout.restore(frames)

    def _centers(self, fit: "Fit | None") -> np.ndarray:
        if fit is None:
            centers = np.full((self.n_clusters, self._layout.n_channels), np.nan)
        else:
            centers = fit.scale.to_image(fit.centers[fit.order.take(range(self.n_clusters), mode="clip")])
            centers = centers[:, self._channels]
        return centers if "C" in self.axes else centers[:, 0]

    def _per_frame(self, values: list[Any]) -> Any:
        if not self._layout.is_series:
            return values[0]
        return np.reshape(values, self._layout.series_shape + np.shape(values[0]))

    @functools.cached_property
    def model(self) -> "Model":
        """The classes, for ``segment(other, model=)``. The frames of an unaided series are pooled for it."""
        return self._model().named(self.names) if callable(self._model) else self._model

    @functools.cached_property
    def memberships(self) -> Array:
        """float32, (c, *labels.shape), built on first use. They sum to 1 in the mask and to 0 outside."""
        return self._output(self._run.maps("memberships"))

    @functools.cached_property
    def fractions(self) -> Array:
        """Like `memberships`: each class's share of each pixel's volume.

        ``auto`` estimates partial volumes. The other methods give their memberships.
        """
        return self._output(self._run.maps("fractions"))

    @functools.cached_property
    def bias_field(self) -> Array:
        """float32, of the labels' shape: a gain around 1, a background in the image's units, or None.

        With several channels it is the first one's; see `bias_fields`.
        """
        return self._output(self._run.field(self._channels[0])) if self.bias_kind else None

    @functools.cached_property
    def bias_fields(self) -> Array:
        """Each channel's field, (channels, *labels.shape), or None."""
        if self.bias_kind is None:
            return None
        others = (self._output(self._run.field(channel)) for channel in self._channels[1:])
        return np.stack([self.bias_field, *others])

    def relabel(self, sensitivity: float, region: Sequence[slice]) -> np.ndarray | None:
        """The labels in a `region`, as ``auto`` gives them at another `sensitivity`, without a new fit.

        `region` has a slice for each axis of `labels`. The answer is None for any other method, for a model
        and for an image that was not segmented in memory.
        """
        from ._run.in_memory import MemoryRun

        if not (
            isinstance(self._run, MemoryRun) and "sensitivity" in self.parameters and callable(self._model)
        ):
            return None
        letters = self._layout.label_axes
        spans = [slice(*part.indices(n)[:2]) for part, n in zip(region, self.labels.shape, strict=True)]
        box = tuple(spans[letters.index(axis)] if axis in letters else slice(0, 1) for axis in "ZYX")
        frames = tuple(
            span if axis == "T" else slice(None) for span, axis in zip(spans, letters, strict=True)
        )
        return np.asarray(self._layout.restore(self._run.relabel(sensitivity, box))[frames])

    def corrected(self, image: ImageLike) -> Array:
        """The segmented `image` with the bias field taken out, as float32."""
        image = as_array(aligned(image, self._named, "image"), "image")
        if tuple(image.shape) != self._layout.shape:
            raise ValueError(
                f"the image has shape {image.shape}, but one of {self._layout.shape} was segmented"
            )
        if not self._lazy:
            image = np.asarray(image)
        elif not is_lazy(image):
            import dask.array

            image = dask.array.from_array(image)
        image = image.astype(np.float32)
        if self.bias_kind is None:
            return image
        field = self.bias_field
        if "C" in self.axes:
            alpha = [np.full_like(field, self.bias_kind == "gain")] * self._layout.has_alpha
            field = np.stack([*self.bias_fields, *alpha], self.axes.index("C"))
        if self.bias_kind == "background":
            return image - field
        scales = (fit and fit.scale for fit in self._run.fits)
        zeros = np.array([scale.to_image(scale.zero) if scale else 0 for scale in scales], np.float32)
        with_channels = tuple(None if letter == "C" else slice(None) for letter in self.axes)
        zero = self._layout.restore(zeros.reshape(*self._layout.series_shape, 1, 1, 1))[with_channels]
        corrected = (image - zero) / field + zero
        # MR gives magnitudes, and stripping leaves exact zeros.
        return np.maximum(corrected, 0) * (image != 0) if self.parameters.get("brain") else corrected

    def __repr__(self) -> str:
        method = self.parameters["method"]
        return f"Segmentation(method={method!r}, n_clusters={self.n_clusters}, shape={self.labels.shape})"
