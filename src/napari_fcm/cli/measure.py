"""``napari-fcm measure``."""

from pathlib import Path
from typing import Any

import click

from . import options, shared
from .console import short_errors, speaker
from .targets import claim


@click.command(cls=options.Command)
@shared.paths("labels", "LABELS...")
@click.option(
    "--image",
    type=options.EXISTING,
    help="The image to measure in. Or a folder of them, named STEM for STEM_objects or STEM_labels.",
)
@options.out("The CSV file to write.")
@click.option("--classes", is_flag=True, help="The labels are classes: give each one's size and share.")
@click.option("--split", is_flag=True, help="The labels are a mask: first split it into objects.")
@shared.SETTINGS
@click.option(
    "--mask",
    type=options.EXISTING,
    help="Measure only pixels where this image is not 0. Or a folder of masks, named STEM or STEM_mask.  "
    "[default: the mask that a batch made the labels with]",
)
@shared.NO_MASK
@options.OVERWRITE_FILE
@shared.QUIET
@shared.FILES
@shared.READING
@options.section("With --split", shared.CHANNEL, *shared.OBJECT_OPTIONS)
@shared.MEASUREMENTS
@options.section("Further outputs, beside the table", *shared.EXPORTS)
def measure(
    labels: list[Path],
    image: Path | None,
    out: Path,
    classes: bool,
    split: bool,
    settings: Path | None,
    overwrite: bool,
    quiet: bool,
    **values: Any,
) -> None:
    """Measure label images that were edited or made elsewhere, or folders of them.

    Each label is one object, and gets a row as in a batch's objects.csv. The options about files apply to
    --image. The exit status is 1 if any file failed.
    """
    from dataclasses import replace

    from ..batch.measuring import LabelFiles
    from ..engine.messages import counted
    from ..io import write_csv

    select, reading = shared.take_selection(values), shared.take_reading(values)
    mask = shared.take_mask(values)
    exports = [name for name in ("rois", "geojson") if values.pop(name)]
    splitting = shared.take_objects(values)
    if (splitting or values["channels"]) and not split:
        raise click.UsageError("an option is about splitting, so give --split too")
    measures = options.given({k: v for k, v in values.items() if k not in ("channels", "channel_names")})
    if classes and (split or exports or measures):
        raise click.UsageError("an option is about objects, so it cannot go with --classes")
    speak = speaker(quiet)
    with short_errors():
        chosen = shared.take_settings(values, settings)
        chosen = replace(chosen, objects={**(chosen.objects or {}), **splitting} if split else None)
        files = LabelFiles(labels, image, chosen, select, reading, classes, mask)
        drawings = files.exports(out.parent, exports)
        for path in out, *(path for own in drawings.values() for path in own.values()):
            claim(path, [*files.files, *filter(None, [settings])], overwrite)
        table, failed = files.run(drawings, speak)
        if table:
            write_csv(out, table)
            speak("info", f"Wrote {counted(len(table['file']), 'row')} to {out}.")
    if failed:
        click.get_current_context().exit(1)
