"""Finds the mask, the strokes or the reference that goes with an image."""

from collections.abc import Sequence
from pathlib import Path

from ..io.paths import composed, real_path
from ..io.sources import Source, find_sources
from .bids import Derivatives, parse


class Companions:
    """One image for all, or a folder of images named after those that they belong to.

    Parameters
    ----------
    role : str
        Such as ``"mask"``: in a folder, ``STEM_mask`` goes with ``STEM``, as does ``STEM`` itself. Masks
        with BIDS names are also found in subfolders, and matched by their entities.
    extracted : bool
        Whether the brain masks that napari-fcm saved with BIDS names count. They do only if the user names
        their folder, or else each batch would change the inputs of the next.
    """

    def __init__(self, path: Path, role: str, extracted: bool = True) -> None:
        if not path.exists():
            raise FileNotFoundError(f"the {role} {path} does not exist")
        self.path, self.role = path, role
        own = find_sources([path])[0]
        self.is_shared = len(own) == 1 and own[0].is_at(path)
        self._derived = Derivatives([path] if role == "mask" and not self.is_shared else [], role, extracted)
        self.sources = [*own, *self._derived.sources]
        if not self.sources:
            raise ValueError(f"the {role} folder {path} holds no image")
        self._paths = {real_path(each) for source in self._derived.sources for each in source.paths}
        self._paths |= {real_path(each) for each in own[0].paths} if self.is_shared else {real_path(path)}
        self._by_stem: dict[str, list[Source]] = {}
        for source in own:
            self._by_stem.setdefault(composed(source.stem), []).append(source)

    def is_one(self, path: Path) -> bool:
        """Whether a file that was found among the inputs is plainly a companion, and so no input."""
        is_named = f"_{self.role}." in path.name and real_path(path.parent) == real_path(self.path)
        return real_path(path) in self._paths or (is_named and not self.is_shared)

    def find(self, others: Sequence[Source], stems: Sequence[str]) -> Source | None:
        """The companion of the image that consists of `others`, if it has one."""
        if self.is_shared:
            return self.sources[0]
        keys = {str(real_path(source.paths[0])) for source in others}
        candidates = [self._by_stem.get(composed(name), []) for name in self._names(stems)]
        for each in [*candidates, *(self._derived.of(stem, others[0].paths[0]) for stem in stems)]:
            found = [source for source in each if str(real_path(source.paths[0])) not in keys]
            if len(found) > 1:
                raise ValueError(f"{found[0].name} and {found[1].name} could each be its {self.role}")
            if found:
                return found[0]
        return None

    def of(self, others: Sequence[Source], stems: Sequence[str]) -> Source:
        if found := self.find(others, stems):
            return found
        names = " or ".join(self._names(stems))
        if self._derived.sources and (entities := parse(stems[-1])[0]):
            names = "_".join(f"{key}-{value}" for key, value in entities.items()) + "_desc-brain_mask"
        raise ValueError(f"{self.path} has no {self.role} named {names}")

    def _names(self, stems: Sequence[str]) -> list[str]:
        return list(dict.fromkeys(name for stem in stems for name in (f"{stem}_{self.role}", stem)))
