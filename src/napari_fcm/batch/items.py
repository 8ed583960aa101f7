"""The files that make up one image of a job."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass, field

from ..io.formats import split_name
from ..io.sources import Source


@dataclass(frozen=True, eq=False)
class Item:
    """One image of a job: a source, or one source for each of its channels.

    Attributes
    ----------
    stem : str
        What to name its results after.
    channel_names : tuple of str
        One for each source, if files were joined.
    columns : mapping
        What its path says about it, for the tables.
    fault : str
        Why it cannot be read, if that is plain from the names alone.
    """

    sources: tuple[Source, ...]
    stem: str
    channel_names: tuple[str, ...] = ()
    columns: Mapping[str, str | None] = field(default_factory=dict)
    fault: str = ""

    @property
    def first(self) -> Source:
        return self.sources[0]

    @functools.cached_property
    def key(self) -> str:
        return self.first.key

    @property
    def name(self) -> str:
        return self.first.name

    @property
    def stems(self) -> list[str]:
        """What its mask, its strokes and the like may be named after, the most particular first."""
        return [self.stem, *(source.stem for source in self.sources), split_name(self.first.paths[0])[0]]
