"""The Segment panel's part in measuring a brain: its tick, the mask's layer, and the volumes in words."""

import numpy as np
from magicgui.widgets import CheckBox

from .... import engine
from ....batch.classes import class_names
from ....batch.tables import class_table, tissues_in_words
from ...layers.arrays import over_channels
from ...layers.grid import LayerGrid
from ...layers.outputs import Output
from ...layers.script import BRAIN_MASK


def brain_box() -> CheckBox:
    return CheckBox(
        text="Brain tissues (MR)",
        tooltip="For a T1-weighted scan of a head: extract the brain, unless you choose a mask, and measure\n"
        "CSF, grey matter and white matter. Further channels are only measured.",
    )


def could_be_a_head(grid: LayerGrid) -> bool:
    """Whether to offer the tick for a layer."""
    return grid.unit == "mm" and "Z" in grid.axes and (grid.file is None or grid.file.modality in ("", "MR"))


def mask_output(image: engine.Image, grid: LayerGrid) -> Output:
    """An extracted mask, as labels that the user can paint."""
    mask = np.array(over_channels(image.mask, grid), np.uint8)
    return Output(BRAIN_MASK, "labels", mask, {}, {"opacity": 1.0}, outlined=True)


def volumes_in_words(image: engine.Image, result: engine.Segmentation) -> str:
    """Such as "CSF 250 mL, grey matter 700 mL, white matter 520 mL.", or "" if they have other names."""
    volumes = tissues_in_words(class_table(image, result.labels, result.fractions, class_names(result)))
    return ", ".join(f"{name} {volume}" for name, volume in volumes.items()) + "." * bool(volumes)
