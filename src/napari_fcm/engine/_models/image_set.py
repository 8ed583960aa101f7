"""The images of one fit, which are opened one at a time and brought to the same channels."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from ..cache import Cache
from ..channels import match_names
from ..image import Image
from ..messages import Message
from .channels import select_cached, substitutions


def one_for_each(values: Any, name: str, count: int) -> Sequence[Any]:
    """An argument that has an entry for each of `count` images. None stands for a list of None."""
    if values is None:
        return [None] * count
    if hasattr(values, "shape") or isinstance(values, str) or not hasattr(values, "__len__"):
        raise TypeError(f"{name} must be a list with one entry, or None, for each image")
    if len(values) != count:
        raise ValueError(f"{name} has {len(values)} entries for {count} images")
    return values


class ImageSet:
    """`load` gives an image, by its number, and the cache for its features. `sources` name the images.

    Attributes
    ----------
    channel_names : tuple of str
        Those of the first image that had any. The channels of the others are put in this order.
    warnings : list of str
        About the images that have been opened.
    """

    def __init__(self, load: Callable[[int], tuple[Image, Cache]], sources: Sequence[str | None]) -> None:
        self._load, self.sources, self.count = load, sources, len(sources)
        self.channel_names: tuple[str, ...] = ()
        self.warnings: list[str] = []
        self._n_channels: int | None = None
        self._all_grey: bool | None = None

    @contextmanager
    def open(self, number: int) -> Iterator[tuple[Image, Cache]]:
        """An error that is raised about the image says which image it is."""
        name = self.sources[number] or (f"image {number}" if self.count > 1 else "")
        try:
            image, cache = self._load(number)
            image, cache = select_cached(image, self._channels(image), cache)
            for note in substitutions(self.channel_names, image):
                self.warnings.append(f"{name}: {note}")
            yield replace(image, priors=None), cache
        except (TypeError, ValueError) as error:
            if type(error) not in (TypeError, ValueError) or not name or len(error.args) != 1:
                raise
            raise type(error)(Message.of(error.args[0]).about(name)) from None

    def _channels(self, image: Image) -> list[int]:
        count = image.layout.n_channels
        if count > 1 and image.is_grey and self._are_all_grey():
            count = 1
        self._n_channels = self._n_channels or count
        if count != self._n_channels:
            raise ValueError(f"it has {count} channels, and the others {self._n_channels}")
        names = tuple(image.channel_names or ())[:count]
        self.channel_names = self.channel_names or names
        return match_names(self.channel_names, names) if names else list(range(count))

    def _are_all_grey(self) -> bool:
        """Among colour pictures, one that happens to be grey, such as a blank one, stays in colour."""
        if self._all_grey is None:
            self._all_grey = self.count == 1 or all(self._load(n)[0].is_grey for n in range(self.count))
        return self._all_grey
