"""Fits one model to the images of several files."""

import re
import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from .. import engine
from ..engine.arrays import is_lazy
from ..engine.deep.classifier import CLASSIC, is_deep
from ..engine.deep.weights import find_weights
from ..engine.image import Image
from ..engine.messages import Message, Remedy
from ..engine.types import Array, Progress
from ..io.settings import GEOMETRY, Settings
from ..io.sources import Source
from .companions import Companions
from .errors import about
from .inputs import Inputs
from .items import Item
from .log import Say
from .naming import assign_stems
from .reading import Reading, labels_on, require_channel
from .selection import Selection
from .steps import part, with_brain_mask

_KEPT_BYTES = 2**30  # Images beyond this much are read again when their turn comes.

# The model's own warnings are reported instead.
warnings.filterwarnings("ignore", category=engine.SegmentationWarning, module=re.escape(__name__))


class Fitting:
    """The images, masks, strokes and examples that a model is to be fitted to."""

    def __init__(
        self,
        paths: Sequence[Path],
        settings: Settings,
        select: Selection,
        reading: Reading,
        mask: Path | bool | None,
        strokes: Path | None,
        features: str = CLASSIC,
        examples: Path | None = None,
        unmarked: int | None = None,
    ) -> None:
        if unmarked is not None and examples is None:
            raise ValueError(
                Message("there are no examples in which a number could be unmarked", Remedy("examples"))
            )
        if is_deep(features, bool(strokes or examples)):
            find_weights()  # Without the extra, this fails before any file is read.
        self._features, self._unmarked = features, unmarked
        if settings.model is not None:
            raise ValueError("the settings hold a model already: give them to `napari-fcm segment`")
        if settings.with_priors:
            raise ValueError(
                "the settings were made with prior maps, which a fit does not take: "
                "use them with `napari-fcm segment`"
            )
        self._settings = settings.checked()
        # Strokes bring their own classes, unless a number of them is asked for.
        chosen = settings.parameters if strokes or examples else self._settings.parameters
        self._arguments = {k: v for k, v in chosen.items() if k not in GEOMETRY and v is not None}
        taught = [
            Companions(path, role) for role, path in (("strokes", strokes), ("examples", examples)) if path
        ]
        self._inputs = Inputs(paths, select, reading, mask, others=taught, brain=settings.brain)
        self._inputs.require_mask(settings)
        self.files = self._inputs.files
        self._stems = assign_stems(self._inputs.items, {}, ())
        self._marks = {companions: self._find(companions) for companions in taught}

    def _find(self, companions: Companions) -> list[Source | None]:
        """The strokes or the examples of each image."""
        items, stems, path, role = self._inputs.items, self._stems, companions.path, companions.role
        if companions.is_shared and len(items) > 1:
            raise ValueError(
                f"{path} was painted on one image, but there are {len(items)}: give a folder of {role}"
            )
        found = [companions.find(item.sources, [stems[item], *item.stems]) for item in items]
        if not any(found):
            raise ValueError(f"{path} has {role} for no image: name them such as {stems[items[0]]}_{role}")
        owners: dict[Source, Item] = {}
        for item, painted in zip(items, found, strict=True):
            if painted and (other := owners.setdefault(painted, item)) is not item:
                raise ValueError(
                    f"{painted.name} could have been painted on {other.name} or on {item.name}: "
                    f"name it such as {stems[other]}_{role}"
                )
        return found

    def _read(self, image: Image, source: Source, role: str, stem: str) -> engine.Strokes:
        marks = labels_on(image.source, source, role)
        if role == "strokes":
            return engine.Strokes.of(marks, stem)
        with about(f"the examples {source.name}"):
            return engine.Examples.of(_signed(marks, self._unmarked), stem)

    def _load(self, item: Item) -> Image:
        return with_brain_mask(*self._inputs.load(item, self._settings, [self._stems[item]]))

    def fit(self, names: Sequence[str], progress: Progress | None, say: Say) -> engine.Model:
        items, reading = self._inputs.items, part(progress, 0, 0.2)
        for level, line in [*(("warning", note) for note in self._settings.notes), *self._inputs.remarks]:
            say(level, line)
        found = [source for sources in self._marks.values() for source in sources if source]
        used = {source.key for source in [*found, *(item.first for item in items)]}
        for source in (source for companions in self._marks for source in companions.sources):
            if source.key not in used:
                say("warning", f"{source.name} belongs to none of the images, and was not used")
        kept: dict[int, Image] = {}
        marks: dict[str, list[engine.Strokes | None]] = {companions.role: [] for companions in self._marks}
        room = _KEPT_BYTES
        for index, item in enumerate(items):
            with about(item.name):
                image = self._load(item)
                # Strokes alone teach which channels matter.
                if not marks or "n_clusters" in self._arguments:
                    require_channel(image, self._settings, "classes")
                for companions, sources in self._marks.items():
                    role, painted = companions.role, sources[index]
                    marks[role].append(self._read(image, painted, role, item.stem) if painted else None)
            for note in image.source.notes:
                say("warning", Message.of(note).about(item.name))
            image = image.segmented(self._settings)
            if (room := room - (0 if is_lazy(image.data) else image.data.nbytes)) >= 0:
                kept[index] = image
            if reading:
                reading((index + 1) / len(items))

        def image_at(index: int) -> Image:
            return kept.get(index) or self._load(items[index]).segmented(self._settings)

        model = engine.fit(
            _OnDemand(image_at, len(items)),
            strokes=marks.get("strokes"),
            objects=marks.get("examples"),
            features=self._features,
            names=list(names) or None,
            sources=[item.stem for item in items],
            progress=part(progress, 0.2, 1),
            **self._arguments,
        )
        for note in model.warnings:
            say("warning", note)
        return replace(model, channels=self._settings.some_channels)


def _signed(marks: Array, unmarked: int | None) -> Array:
    """Examples from a file, with -1 where they hold `unmarked`. If that is 0, their background is 1."""
    if unmarked is None:
        if marks.dtype.kind == "i" or marks.min() < 0:
            return marks
        raise ValueError(
            Message(
                "it has no -1, so its 0 could be background or not marked",
                Remedy("unmarked", "if every pixel is marked", "none"),
                Remedy("unmarked", "if 0 is not marked and 1 is background", "0"),
                Remedy("unmarked", "with another number that means not marked", example="65535"),
            )
        )
    marks = marks + np.int32(0)
    if unmarked > 0 and not (marks == unmarked).any():
        raise ValueError(f"no pixel holds {unmarked}, the number that is said to mean not marked")
    return np.where(marks == unmarked, -1, marks) if unmarked else (marks - 1).clip(-1)


class _OnDemand(Sequence[Any]):
    def __init__(self, get: Callable[[int], Any], length: int) -> None:
        self._get, self._length = get, length

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, index: Any) -> Any:
        return self._get(range(self._length)[index])
