"""All that a job reads: its images, and the mask and the priors of each."""

import contextlib
import functools
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from ..engine.image import Image
from ..engine.messages import Message, Remedy
from ..io.atomic import PathLike
from ..io.paths import real_path
from ..io.settings import Settings
from ..io.sources import Source
from .companions import Companions
from .items import Item
from .naming import assign_stems
from .reading import Reading
from .records import recorded_outputs
from .selection import Selection, find_items


class Inputs:
    """The images that some paths name or hold, without earlier results, masks and the like.

    Parameters
    ----------
    mask : Path, False or None
        One mask or a folder of them. With None, a BIDS dataset's are in its derivatives.
    priors : sequence of Path
        Each one file, or a folder with a file for each image.
    passed_over : sequence of Path
        Files and folders that hold no input.
    others : sequence of Companions
        Further files that belong to the images.
    brain : bool
        An image may lack a mask, because one can be extracted.
    """

    def __init__(
        self,
        paths: Sequence[Path],
        select: Selection,
        reading: Reading,
        mask: PathLike | bool | None = None,
        priors: Sequence[Path] = (),
        passed_over: Sequence[Path] = (),
        others: Sequence[Companions] = (),
        brain: bool = False,
    ) -> None:
        self._reading, self._unmasked, self._brain = reading, mask is False, brain
        self._masks = None if mask is None or isinstance(mask, bool) else Companions(Path(mask), "mask")
        self._priors = [Companions(Path(path), "priors") for path in priors]
        companions = [*filter(None, [self._masks]), *self._priors, *others]
        excluded = {real_path(path) for path in passed_over}

        results_in = functools.cache(recorded_outputs)

        def is_no_input(path: Path) -> bool:
            is_result = (
                path.parent.resolve() / path.name in results_in(path.parent) or real_path(path) in excluded
            )
            return is_result or any(each.is_one(path) for each in companions)

        found = find_items(list(map(Path, paths)), select, is_no_input, reading.series is None, reading.axes)
        self.items, self.remarks, self.is_bids = found.items, found.remarks, bool(found.datasets)
        # The series of one file may share what is named after it. Different files may not.
        named = {(stem, item.first.paths[0]) for item in self.items for stem in item.stems}
        self._shared = {stem for stem, count in Counter(stem for stem, _ in named).items() if count > 1}
        if found.datasets and mask is None:
            self._masks = _masks_of(found.datasets, brain)
            companions += filter(None, [self._masks])
        elif brain and self._masks:
            self.remarks = [*self.remarks, *self._unused_masks(self._masks)]
        read = [source for item in self.items for source in item.sources]
        read += [source for each in companions for source in each.sources]
        self.files = {real_path(path) for source in read for path in source.paths}

    @property
    def masked(self) -> bool:
        return self._masks is not None

    def require_mask(self, settings: Settings) -> None:
        if settings.masked and not self.masked and not (self._unmasked or self._brain):
            remedies = Remedy("mask"), Remedy("no_mask", "to go without")
            raise ValueError(Message("the settings were made with a mask", *remedies))

    def _unused_masks(self, masks: Companions) -> list[tuple[str, str]]:
        """A warning if no mask is named after any image, since all brains would be extracted instead."""
        stems = assign_stems(self.items, {}, ())
        with contextlib.suppress(ValueError):  # It is reported for the image that it concerns.
            if not any(masks.find(item.sources, [stem, *item.stems]) for item, stem in stems.items()):
                name = f"{next(iter(stems.values()))}_mask"
                return [("warning", f"{masks.path} has no mask with a name such as {name}, so none is used")]
        return []

    def sources(self, item: Item, stems: Sequence[str] = ()) -> dict[str, list[Source]]:
        """The image, the mask and the priors of an item, by role. `stems` are further names for it."""
        if not item.first.paths[0].exists():
            raise FileNotFoundError("no such file or folder")
        if item.fault:
            raise ValueError(item.fault)
        names = [*stems, *(stem for stem in item.stems if stem not in self._shared)]

        def find(companions: Companions) -> Source:
            if not companions.find(item.sources, names) and (
                doubtful := companions.find(item.sources, item.stems)
            ):
                raise ValueError(
                    f"{doubtful.name} could belong to several images: name this one's "
                    f"{names[0]}_{companions.role}"
                )
            return companions.of(item.sources, names)

        masks = self._masks
        if masks and self._brain and not masks.find(item.sources, [*stems, *item.stems]):
            masks = None
        return {
            "image": list(item.sources),
            "mask": [find(masks)] if masks else [],
            "priors": list(map(find, self._priors)),
        }

    def load(self, item: Item, settings: Settings, stems: Sequence[str] = ()) -> tuple[Image, Settings]:
        sources = self.sources(item, stems)
        return self._reading.load(item, settings, next(iter(sources["mask"]), None), sources["priors"])


def _masks_of(datasets: Sequence[Path], brain: bool) -> Companions | None:
    remedies = (
        Remedy("mask", "with the folder of masks"),
        Remedy("no_mask", "to extract every brain" if brain else "for stripped brains"),
    )
    if len(datasets) > 1:
        raise ValueError(Message("several BIDS datasets have their masks in several places", *remedies))
    try:
        return Companions(datasets[0] / "derivatives", "mask", extracted=False)
    except (ValueError, FileNotFoundError):
        if brain:
            return None
        problem = f"{datasets[0] / 'derivatives'} holds no *_desc-brain_mask"
        raise ValueError(Message(problem, *remedies, Remedy("brain", "for whole heads"))) from None
