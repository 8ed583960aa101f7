"""What a batch is asked to do, and how that applies to one file."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..engine._arrays.inputs import is_lazy
from ..io.formats import read_image
from ..io.grids import read_labels
from ..io.image import CHANNELS, SPATIAL, UNKNOWN, ImageFile
from ..io.sources import Source
from .console import explain

#: A zarr up to this size is loaded, which is faster than working on it block by block.
_SMALL_BYTES = 2**26


@dataclass(frozen=True)
class Loaded:
    """An image that is ready to segment. `arguments` are those of `segment`."""

    image: ImageFile
    mask: Any
    arguments: dict[str, Any]
    warnings: list[str]


@dataclass(frozen=True)
class Request:
    """The options of a batch.

    Attributes
    ----------
    settings : mapping
        Arguments of `segment`, with their defaults. The axes and spacing in it come from a settings file, and
        yield to what an image's own file says.
    axes, spacing, unit, series
        Given on the command line: they replace what the file says.
    extras : tuple of str
        The outputs wanted besides the labels.
    """

    settings: Mapping[str, Any]
    axes: str | None = None
    spacing: Mapping[str, float] | None = None
    unit: str | None = None
    series: int | None = None
    extras: tuple[str, ...] = ()
    object_class: int | None = None
    on_cluster: bool = False

    @property
    def identity(self) -> dict[str, Any]:
        """Everything here that the labels and their measurements depend on."""
        axes = self.axes and self.axes.upper()
        given = {"--axes": axes, "--spacing": self.spacing, "--unit": self.unit, "--series": self.series}
        return {**self.settings, **given}

    @property
    def saved(self) -> dict[str, Any]:
        """The settings that repeat this batch."""
        saved = {**self.settings, "axes": self.axes or self.settings["axes"]}
        if self.spacing:
            order = (saved["axes"] or SPATIAL).upper()
            saved["spacing"] = [self.spacing[letter] for letter in order if letter in self.spacing]
        return saved

    def load(self, source: Source, mask: Source | None) -> Loaded:
        warnings: list[str] = []
        image = read_image(source.paths, axes=self.axes, series=self.series)
        if self.settings["axes"] and not self.axes:
            image = self._apply_saved_axes(image, warnings)
        if self.spacing:
            image = image.with_spacing(self.spacing, self.unit)
        spacing = self._choose_spacing(image, warnings)
        if image.spacing is None and any(axis.unit for axis in image.dims if axis.letter in SPATIAL):
            warnings.append("the file gives only part of its voxel size, so sizes are in px: give --spacing")
        if is_lazy(image.data) and image.data.nbytes <= _SMALL_BYTES and not self.on_cluster:
            image = replace(image, data=image.data.compute())
        inside = None
        if mask is not None:
            try:
                inside = read_labels(mask.paths, like=image).data
            except ValueError as error:
                raise ValueError(f"the mask {mask.name}: {explain(error)}") from error
            inside = inside if is_lazy(image.data) else np.asarray(inside)
        return Loaded(image, inside, {**self.settings, "axes": image.axes, "spacing": spacing}, warnings)

    def _apply_saved_axes(self, image: ImageFile, warnings: list[str]) -> ImageFile:
        """Saved axes say which of time and depth a stack is, but cannot move a file's channels."""
        saved = self.settings["axes"].upper()
        if len(saved) == image.data.ndim:
            changed = image.with_axes(saved)
            if UNKNOWN in image.letters or image.readings:
                return changed
            if [a in CHANNELS for a in changed.axes] == [a in CHANNELS for a in image.axes]:
                # A widget calls colour C, which would make a feature of the alpha channel.
                return image.with_axes(changed.axes.replace("C", "S")) if "S" in image.axes else changed
            if image.affine is not None and "C" not in image.axes:  # NIfTI keeps contrasts where time goes.
                return changed
        if sorted(saved.replace("S", "C")) != sorted(image.axes.replace("S", "C")):
            warnings.append(f"the file's axes, {image.axes}, were used in place of the saved {saved}")
        return image

    def _choose_spacing(self, image: ImageFile, warnings: list[str]) -> tuple[float, ...] | None:
        """Saved spacing shapes the windows of an image that has no calibration. It is not a calibration."""
        saved, letters = self.settings["spacing"], [letter for letter in image.axes if letter in SPATIAL]
        if saved is None or self.spacing:
            return image.spacing
        order = [letter for letter in (self.settings["axes"] or "").upper() if letter in SPATIAL]
        steps = dict(zip(order or "ZYX"[-len(saved) :], saved, strict=False))
        if len(saved) == len(letters) and set(steps) == set(letters):
            wanted = tuple(steps[letter] for letter in letters)
            if image.spacing is None:
                return wanted
            if np.allclose(np.divide(wanted, wanted[0]), np.divide(image.spacing, image.spacing[0]), 1e-3):
                return image.spacing
        elif len(set(saved)) == 1 and len(set(image.spacing or [1])) == 1:
            return image.spacing
        warnings.append(f"the saved spacing {saved} is not this file's, and was not used; --spacing would be")
        return image.spacing
