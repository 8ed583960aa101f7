"""`Canvas`: an image that is being painted on, which keeps its features from one stroke to the next."""

from dataclasses import replace

import numpy as np

from .cache import Cache
from .image import as_image
from .model import STROKES, Model
from .segmentation import segment
from .types import ArrayLike, ImageLike, Region, Spacing


class Canvas:
    """An image for `fit` and `preview`, which remembers its features between calls.

    Make a new one if the image's or the mask's pixels change. A lazy image is read only where it is needed.

    Parameters
    ----------
    image, mask, axes, spacing, channel_axis
        As in `segment`.

    Examples
    --------
    >>> from napari_fcm import fit
    >>> image = np.random.default_rng(0).normal(100, 10, (64, 64))
    >>> image[:, 32:] += 100
    >>> canvas, painted = Canvas(image), np.zeros((64, 64), int)
    >>> painted[8:56, 10], painted[8:56, 50] = 1, 4
    >>> labels, memberships = canvas.preview(fit(canvas, strokes=painted), np.s_[:2, :])
    >>> labels[:, [0, -1]].tolist(), memberships.shape
    ([[1, 4], [1, 4]], (2, 2, 64))
    """

    def __init__(
        self,
        image: ImageLike,
        mask: ArrayLike = None,
        axes: str | None = None,
        spacing: Spacing | None = None,
        *,
        channel_axis: int | None = None,
    ) -> None:
        checked = as_image(image, axes=axes, spacing=spacing, channel_axis=channel_axis, mask=mask)
        self.image, self.cache = replace(checked, priors=None), Cache()

    def preview(self, model: Model, region: Region | None = None) -> tuple[np.ndarray, np.ndarray]:
        """The labels and memberships that ``segment(image, model=model)`` has in a `region`, without priors.

        `region` is a tuple of slices or integers over the labels' axes; None means everywhere. For a model
        from strokes, only that region is computed.
        """
        region = () if region is None else region if isinstance(region, tuple) else (region,)
        if model.method != STROKES:
            result = segment(self.image, model=model)
            return np.asarray(result.labels[region]), np.asarray(result.memberships[:, *region])
        from ._models.channels import model_channels, select_cached
        from ._models.taught_run import label_region

        image, cache = select_cached(self.image, model_channels(self.image, model), self.cache)
        return label_region(image, model, region, cache)
