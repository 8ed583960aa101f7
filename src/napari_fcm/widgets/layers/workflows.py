"""Saves what made an output as a settings file, and says what the file cannot hold."""

from collections.abc import Callable, Iterator
from pathlib import Path

from napari.layers import Layer

from ...batch import Reading
from ...io import write_settings
from ..jobs import Progress
from .outputs import Recipe, origin_of
from .subject import Subject

SETTINGS_FILES = "Settings (*.json)"
EDITED = "Edits by hand are not repeated."


def recipe_of(layer: Layer | None) -> Recipe | None:
    """How to repeat a layer that a widget made."""
    origin = origin_of(layer)
    if origin is None or origin.recipe is None:
        return None
    return origin.recipe.with_caveat(EDITED) if origin.touched else origin.recipe


def caveats(subject: Subject) -> tuple[str, ...]:
    """What belongs to this image alone, and so has to be given to a batch for each of its own."""
    found = []
    if subject.mask is not None:
        found.append(f"The mask '{subject.mask.name}' is not saved: a batch needs masks of its own.")
    if subject.priors:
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
    path: str | Path, recipe: Recipe, say: Callable[[str], object], progress: Progress
) -> Iterator[Callable[[], object]]:
    """The work of saving a recipe."""
    settings = recipe.settings
    write_settings(path, settings)
    held = "classes" if settings.objects is None else "classes, objects and measurements"
    lines = [f"Saved {Path(path).name}: {held}.", *recipe.caveats]
    if recipe.pattern:
        lines.append(f'The command joins each image\'s files with --pattern "{recipe.pattern}".')
    if options := _options(recipe.reading):
        lines.append(f"Give the command what the image's file does not say: {options}")
    yield lambda: say("\n".join(lines))
