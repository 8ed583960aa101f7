"""Saves what made an output as a settings file, and says what the file cannot hold."""

from collections.abc import Callable, Iterator
from pathlib import Path

from napari.layers import Layer

from ...batch import Reading
from ...io import write_settings
from .image_layers import ImageLayers
from .outputs import Workflow, origin_of

SETTINGS_FILES = "Settings (*.json)"
EDITED = "Edits by hand are not repeated."


def workflow_of(layer: Layer | None) -> Workflow | None:
    """How to repeat a layer that a widget made."""
    origin = origin_of(layer)
    if origin is None or origin.workflow is None:
        return None
    return origin.workflow.with_caveat(EDITED) if origin.touched else origin.workflow


def caveats(inputs: ImageLayers, brain: bool = False) -> tuple[str, ...]:
    """What belongs to this image alone, and so has to be given to a batch for each of its own."""
    found = []
    if inputs.mask is not None:
        instead = "extracts each brain that has no mask" if brain else "needs masks of its own"
        found.append(f"The mask '{inputs.mask.name}' is not saved: a batch {instead}.")
    if inputs.priors:
        found.append("The prior maps are not saved: a batch needs maps of its own.")
    return tuple(found)


def _options(reading: Reading) -> str:
    words = ["--axes", reading.axes] if reading.axes else []
    if reading.spacing and reading.unit:
        words += [
            "--spacing",
            ",".join(f"{step:.9g}" for step in reading.spacing.values()),
            "--unit",
            reading.unit,
        ]
    return " ".join(words)


def saving(
    path: str | Path, workflow: Workflow, say: Callable[[str], object]
) -> Iterator[Callable[[], object]]:
    """The work of saving a workflow."""
    settings = workflow.settings
    write_settings(path, settings)
    held = "classes" if settings.objects is None else "classes, objects and measurements"
    lines = [f"Saved {Path(path).name}: {held}.", *workflow.caveats]
    if workflow.pattern:
        lines.append(f'The command joins each image\'s files with --pattern "{workflow.pattern}".')
    if options := _options(workflow.reading):
        lines.append(f"Give the command what the image's file does not say: {options}")
    yield lambda: say("\n".join(lines))
