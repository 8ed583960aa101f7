"""``napari-fcm segment``: its options. The work is in `napari_fcm.batch`."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ..engine.analysis.measure import MEASURE_PARAMETERS
from . import options, shared
from .console import progress_bar, say, short_errors, speaker, worded

if TYPE_CHECKING:
    from ..io import Settings


@click.command(
    cls=options.Command,
    epilog="`napari-fcm methods NAME` lists one method's options, with their defaults and limits.",
)
@shared.paths("inputs", "INPUT...")
@options.out("Folder for the results.", is_folder=True)
@shared.SETTINGS
@shared.CHANNEL
@shared.CLUSTERS
@shared.CENTERS
@shared.METHOD
@click.option(
    "--model",
    type=options.EXISTING_FILE,
    help="Apply the classes of this model, from `napari-fcm fit` or from napari, to every image.",
)
@click.option(
    "--brain/--no-brain",
    default=None,
    help="For MR scans of heads: extract the brain unless it has a mask, fit a gain, and measure CSF, grey "
    "matter and white matter in mL. Extraction needs the `brain` extra.",
)
@shared.MASK
@shared.NO_MASK
@click.option(
    "--priors",
    multiple=True,
    type=options.EXISTING,
    help="Prior probability maps on the image's grid: once for each class, in order, or one file with a "
    "channel for each. Or a folder of them, named STEM or STEM_priors.",
)
@options.OVERWRITE
@click.option(
    "--scheduler", metavar="ADDRESS", help="Compute OME-Zarr volumes on this dask.distributed cluster."
)
@shared.QUIET
@shared.FILES
@shared.READING
@options.section(
    "Objects",
    click.option(
        "--objects/--no-objects",
        default=None,
        help="Split a class into objects, and measure each. The options below imply it.",
    ),
    *shared.OBJECT_OPTIONS,
)
@shared.MEASUREMENTS
@options.section(
    "Further outputs",
    click.option("--memberships", is_flag=True, help="Also write each class's memberships."),
    click.option("--fractions", is_flag=True, help="Also write each class's partial volumes."),
    click.option("--bias-field", "bias", is_flag=True, help="Also write the shading that was estimated."),
    click.option("--corrected", is_flag=True, help="Also write the image without that shading."),
    click.option("--overlay", is_flag=True, help="Also write a picture of the middle plane and its labels."),
    *shared.EXPORTS,
)
@shared.METHOD_OPTIONS
def segment(
    inputs: list[Path],
    out: Path,
    settings: Path | None,
    model: Path | None,
    priors: tuple[Path, ...],
    overwrite: bool,
    scheduler: str | None,
    quiet: bool,
    **values: Any,
) -> None:
    """Segment image files, folders of them, DICOM series, OME-Zarr volumes and BIDS datasets.

    Writes STEM_labels for each image (NIfTI for scanners' formats, OME-Zarr for zarr, otherwise TIFF), the
    tables, settings.json, and report.html to check the results by eye. Run the same command again to resume.
    The exit status is 1 if any image failed.
    """
    from ..batch import Batch
    from ..batch.naming import OF_OBJECTS, OUTPUTS
    from .cluster import connected

    select, mask = shared.take_selection(values), shared.take_mask(values)
    reading = shared.take_reading(values, keep_lazy=bool(scheduler))
    outputs = [name for name in OUTPUTS if values.pop(name)]
    with short_errors():
        batch = Batch(
            inputs,
            out,
            _settings(values, settings, model, exports=bool(set(OF_OBJECTS) & set(outputs))),
            select=select,
            reading=reading,
            mask=mask,
            priors=priors,
            outputs=outputs,
            overwrite=overwrite,
            protected=list(filter(None, [settings, model])),
        )
        with connected(scheduler), progress_bar(quiet) as progress:
            outcome = batch.run(progress, speaker(quiet), worded)
    if outcome.failed or not quiet:
        say(str(outcome))
    if outcome.page and not quiet:
        say(f"See {', '.join(map(str, [outcome.page, *outcome.files]))}.")
    if outcome.failed:
        click.get_current_context().exit(1)


def _settings(values: dict[str, Any], path: Path | None, model: Path | None, exports: bool) -> "Settings":
    from ..io.settings import GEOMETRY

    names = "positive", "cut", *(parameter.name for parameter in MEASURE_PARAMETERS)
    measures = any(values[name] is not None for name in names)
    channels, settings = values["channels"], shared.take_settings(values, path)
    if (brain := values.pop("brain")) is not None:
        settings = replace(settings, brain=brain)
    wanted, splitting = values.pop("objects"), shared.take_objects(values)
    if wanted is False and (splitting or measures or exports):
        raise click.UsageError("an option is about objects, so it cannot go with --no-objects")
    if wanted or splitting or measures:
        settings = replace(settings, objects={**(settings.objects or {}), **splitting})
    elif wanted is False:  # The labels stay those that the objects would have come from.
        count = None if settings.objects is None else settings.checked().parameters.get("n_clusters")
        parameters = {**settings.parameters, **options.given({"n_clusters": count})}
        settings = replace(settings, objects=None, positive=None, parameters=parameters)
    if model:
        from ..io import load_model

        fitted = load_model(model)  # Its channels, like the rest of it, take precedence over the file's.
        settings = replace(settings, model=fitted, channels=channels or fitted.channels or settings.channels)
        geometry = {name: value for name, value in settings.parameters.items() if name in GEOMETRY}
        settings = replace(settings, parameters=geometry)
        if fitted.traits and wanted is None:  # Objects are what a model from examples is for.
            settings = replace(settings, objects=settings.objects or {})
    return shared.with_method(settings, values)
