"""Finds the mask or the reference that goes with an image."""

from collections.abc import Sequence
from pathlib import Path

from ..io.sources import Source, find_sources


class Companions:
    """One image for all, or a folder of images named after those that they belong to.

    Parameters
    ----------
    role : str
        Such as ``"mask"``: in a folder, ``STEM_mask`` goes with ``STEM``, as does ``STEM`` itself.
    """

    def __init__(self, path: Path, role: str) -> None:
        self._path, self._role = path, role
        self.sources = find_sources([path])[0]
        if not self.sources:
            raise ValueError(f"the {role} folder {path} holds no image")
        first = self.sources[0].paths
        self._shared = len(self.sources) == 1 and (first == (path,) or len(first) > 1)
        self._by_stem: dict[str, list[Source]] = {}
        for source in self.sources:
            self._by_stem.setdefault(source.stem, []).append(source)

    def is_one(self, path: Path) -> bool:
        """Whether a file that was found among the inputs is plainly a companion, and so no input."""
        if self._shared:
            return path.resolve() in {each.resolve() for each in self.sources[0].paths}
        return path.resolve() == self._path.resolve() or (
            path.parent.resolve() == self._path.resolve() and f"_{self._role}." in path.name
        )

    def of(self, source: Source, stems: Sequence[str]) -> Source:
        if self._shared:
            return self.sources[0]
        names = list(dict.fromkeys(name for stem in stems for name in (f"{stem}_{self._role}", stem)))
        for name in names:
            found = [each for each in self._by_stem.get(name, []) if each.key != source.key]
            if len(found) > 1:
                raise ValueError(f"{found[0].name} and {found[1].name} could each be its {self._role}")
            if found:
                return found[0]
        raise ValueError(f"{self._path} has no {self._role} named {' or '.join(names)}")
