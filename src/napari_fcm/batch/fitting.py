"""Fits one model to the images of several files."""

import re
import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from .. import engine
from ..engine.arrays import is_lazy
from ..engine.deep.classifier import CLASSIC, is_deep
from ..engine.deep.weights import find_weights
from ..engine.image import Image
from ..engine.messages import Message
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
from .steps import Progress, part, with_brain_mask

_KEPT_BYTES = 2**30  # Images beyond this much are read again when their turn comes.

# The model's own warnings are reported instead.
warnings.filterwarnings("ignore", category=engine.SegmentationWarning, module=re.escape(__name__))


class Fitting:
    """The images, masks and strokes that a model is to be fitted to."""

    def __init__(
        self,
        paths: Sequence[Path],
        settings: Settings,
        select: Selection,
        reading: Reading,
        mask: Path | bool | None,
        strokes: Path | None,
        features: str = CLASSIC,
    ) -> None:
        if is_deep(features, strokes is not None):
            find_weights()  # Without the extra, this fails before any file is read.
        self._features = features
        if settings.model is not None:
            raise ValueError("the settings hold a model already: give them to `napari-fcm segment`")
        if settings.with_priors:
            raise ValueError(
                "the settings were made with prior maps, which a fit does not take: "
                "use them with `napari-fcm segment`"
            )
        self._settings = settings.checked()
        # Strokes bring their own classes, unless a number of them is asked for.
        chosen = settings.parameters if strokes else self._settings.parameters
        self._arguments = {k: v for k, v in chosen.items() if k not in GEOMETRY and v is not None}
        self._strokes = Companions(strokes, "strokes") if strokes else None
        self._inputs = Inputs(
            paths, select, reading, mask, others=list(filter(None, [self._strokes])), brain=settings.brain
        )
        self._inputs.require_mask(settings)
        self.files = self._inputs.files
        items = self._inputs.items
        if self._strokes and self._strokes.is_shared and len(items) > 1:
            raise ValueError(
                f"{strokes} was painted on one image, but there are {len(items)}: give a folder of strokes"
            )
        self._stems = stems = assign_stems(items, {}, ())
        self._painted = [
            self._strokes.find(i.sources, [stems[i], *i.stems]) if self._strokes else None for i in items
        ]
        if self._strokes and not any(self._painted):
            raise ValueError(
                f"{strokes} has strokes for no image: name them such as {stems[items[0]]}_strokes"
            )
        owners: dict[Source, Item] = {}
        for item, painted in zip(items, self._painted, strict=True):
            if painted and (other := owners.setdefault(painted, item)) is not item:
                raise ValueError(
                    f"{painted.name} could have been painted on {other.name} or on {item.name}: "
                    f"name it such as {stems[other]}_strokes"
                )

    def _load(self, item: Item) -> Image:
        return with_brain_mask(*self._inputs.load(item, self._settings, [self._stems[item]]))

    def fit(self, names: Sequence[str], progress: Progress, say: Say) -> Any:
        items, reading = self._inputs.items, part(progress, 0, 0.2)
        for level, line in [*(("warning", note) for note in self._settings.notes), *self._inputs.remarks]:
            say(level, line)
        used = {source.key for source in [*filter(None, self._painted), *(item.first for item in items)]}
        for source in self._strokes.sources if self._strokes else ():
            if source.key not in used:
                say("warning", f"{source.name} belongs to none of the images, and was not used")
        kept: dict[int, Image] = {}
        strokes, room = [], _KEPT_BYTES
        for index, (item, painted) in enumerate(zip(items, self._painted, strict=True)):
            with about(item.name):
                image = self._load(item)
                # Strokes alone teach which channels matter.
                if not self._strokes or "n_clusters" in self._arguments:
                    require_channel(image, self._settings, "classes")
                marks = labels_on(image.source, painted, "strokes") if painted else None
                strokes.append(None if marks is None else engine.Strokes.of(marks, item.stem))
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
            strokes=strokes if self._strokes else None,
            features=self._features,
            names=list(names) or None,
            sources=[item.stem for item in items],
            progress=part(progress, 0.2, 1),
            **self._arguments,
        )
        for note in model.warnings:
            say("warning", note)
        return replace(model, channels=self._settings.some_channels)


class _OnDemand(Sequence[Any]):
    def __init__(self, get: Callable[[int], Any], length: int) -> None:
        self._get, self._length = get, length

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, index: Any) -> Any:
        return self._get(range(self._length)[index])
