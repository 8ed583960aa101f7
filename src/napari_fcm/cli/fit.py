"""``napari-fcm fit``."""

from pathlib import Path
from typing import Any

import click

from ..engine.deep.classifier import CLASSIC, FEATURES
from . import options, shared
from .console import progress_bar, short_errors, speaker
from .targets import claim


def _unmarked(context: click.Context, option: click.Parameter, value: str | None) -> int | None:
    """With none, no number but -1 stands for pixels that are not marked."""
    if value is not None and value != "none" and not value.isdecimal():
        raise click.BadParameter(f"give a whole number from 0, or none, not {value!r}")
    return None if value is None else -1 if value == "none" else int(value)


@click.command(cls=options.Command)
@shared.paths("inputs", "INPUT...")
@options.out("The model file to write, such as model.json.")
@click.option(
    "--strokes",
    type=options.EXISTING,
    help="Painted labels, with 0 for unpainted: a folder of them, named STEM or STEM_strokes, or one file "
    "for one image.",
)
@click.option(
    "--examples",
    type=options.EXISTING,
    help="Outlined objects, with -1 for not marked, 0 for background and a number for each object: a "
    "folder of them, named STEM or STEM_examples, or one file for one image.",
)
@click.option(
    "--unmarked",
    metavar="N|none",
    callback=_unmarked,
    help="The number that means not marked in examples that cannot hold -1, or none if every pixel "
    "is marked. With 0, the background is 1.",
)
@click.option(
    "--features",
    type=click.Choice(FEATURES),
    default=CLASSIC,
    help="With deep, strokes or examples also teach with a pretrained network's features. That needs the "
    "deep extra, and the first time it downloads the network (88 MB).",
)
@options.listing("--names", metavar="NAME,...", help="The classes' names, in the order of their numbers.")
@shared.CLUSTERS
@shared.CHANNEL
@shared.METHOD
@shared.SETTINGS
@shared.MASK
@shared.NO_MASK
@options.OVERWRITE_FILE
@shared.QUIET
@shared.FILES
@shared.READING
@shared.METHOD_OPTIONS
def fit(
    inputs: list[Path],
    out: Path,
    strokes: Path | None,
    examples: Path | None,
    unmarked: int | None,
    features: str,
    names: tuple[str, ...],
    settings: Path | None,
    overwrite: bool,
    quiet: bool,
    **values: Any,
) -> None:
    """Fit one set of classes to several images, for `napari-fcm segment --model`.

    A class then has the same number and meaning in every image. With --strokes the classes are those that
    were painted, and keep their numbers; with --clusters as well, the strokes correct an unaided result.
    With --examples the model finds objects like the outlined ones, even where they touch.
    """
    from ..batch.fitting import Fitting
    from ..io import save_model

    select = shared.take_selection(values)
    reading = shared.take_reading(values)
    mask = shared.take_mask(values)
    speak = speaker(quiet)
    with short_errors():
        chosen = shared.with_method(shared.take_settings(values, settings), values)
        fitting = Fitting(inputs, chosen, select, reading, mask, strokes, features, examples, unmarked)
        claim(out, [*fitting.files, *filter(None, [settings])], overwrite)
        with progress_bar(quiet) as progress:
            model = fitting.fit(names, progress, speak)
        save_model(out, model)
    classes = ", ".join(
        name if name == f"class {number}" else f"{number} ({name})"
        for number, name in zip(model.classes, model.names, strict=True)
    )
    speak("info", f"Wrote {out}: {classes}.")
