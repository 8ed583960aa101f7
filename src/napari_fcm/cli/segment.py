"""``napari-fcm segment``: its options. The work is in `batch`."""

from pathlib import Path
from typing import Any

import click

from ..engine import DEFAULT_METHOD, METHODS
from ..engine.parameters import MAX_CLUSTERS, N_CLUSTERS
from . import options
from .console import short_errors


@click.command(epilog="`napari-fcm methods NAME` lists one method's options, with their defaults and limits.")
@click.argument("inputs", nargs=-1, required=True, type=options.PATH, metavar="INPUT...")
@click.option(
    "--out",
    "-o",
    required=True,
    type=click.Path(file_okay=False, path_type=Path),
    help="Folder for the results.",
)
@click.option(
    "--clusters",
    "--n-clusters",
    "-c",
    "n_clusters",
    metavar="N|auto",
    callback=options.parse_clusters,
    help=f"Number of classes, 2 to {MAX_CLUSTERS}.  [default: {N_CLUSTERS.default}]",
)
@click.option("--method", metavar="NAME", help=f"One of {', '.join(METHODS)}.  [default: {DEFAULT_METHOD}]")
@click.option(
    "--mask",
    type=options.EXISTING,
    help="Segment only where this image is not 0. Or a folder of masks, named STEM or STEM_mask.",
)
@options.AXES
@click.option(
    "--spacing",
    metavar="[Z,]Y,X",
    callback=options.parse_spacing,
    help="Voxel size.  [default: from the file]",
)
@click.option("--unit", help="The unit of --spacing, such as um or mm.  [default: the file's]")
@options.SERIES
@click.option(
    "--settings",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="A settings file, saved by napari or by an earlier run. Options given here take precedence.",
)
@click.option("--memberships", is_flag=True, help="Also write each class's memberships.")
@click.option("--objects", is_flag=True, help="Also split a class into objects, and measure each.")
@click.option(
    "--object-class",
    type=click.IntRange(1, MAX_CLUSTERS),
    metavar="N",
    help="The class to split. Implies --objects.  [default: the brightest]",
)
@click.option("--overlay", is_flag=True, help="Also write a picture of the middle plane and its labels.")
@click.option("--recursive", "-r", is_flag=True, help="Search subfolders too.")
@options.OVERWRITE
@click.option(
    "--scheduler", metavar="ADDRESS", help="Compute OME-Zarr volumes on this dask.distributed cluster."
)
@click.option("--quiet", "-q", is_flag=True, help="Print only warnings and errors.")
@options.method_options()
def segment(
    inputs: tuple[Path, ...],
    out: Path,
    mask: Path | None,
    axes: str | None,
    spacing: dict[str, float] | None,
    unit: str | None,
    series: int | None,
    settings: Path | None,
    memberships: bool,
    objects: bool,
    object_class: int | None,
    overlay: bool,
    recursive: bool,
    overwrite: bool,
    scheduler: str | None,
    quiet: bool,
    **parameters: Any,
) -> None:
    """Segment image files, folders of them, DICOM series and OME-Zarr volumes.

    Writes STEM_labels for each image (NIfTI for NIfTI, NRRD and DICOM; OME-Zarr for zarr; otherwise TIFF),
    measurements.csv and settings.json. Run the same command again to resume. The exit status is 1 if any
    image failed.
    """
    from ..io.settings import check_settings, load_settings
    from .batch import Batch
    from .cluster import connected
    from .request import Request

    if unit and not spacing:
        raise click.UsageError("--unit is the unit of --spacing, so give both")
    with short_errors():
        chosen = check_settings((load_settings(settings) if settings else {}) | options.given(parameters))
        wanted = {"memberships": memberships, "objects": objects or bool(object_class), "overlay": overlay}
        extras = tuple(kind for kind, asked in wanted.items() if asked)
        request = Request(
            chosen, axes, spacing, unit, series, extras, object_class, on_cluster=bool(scheduler)
        )
        batch = Batch(inputs, out, request, mask, settings, recursive=recursive, overwrite=overwrite)
        with connected(scheduler):
            failures = batch.run(quiet)
    if failures:
        click.get_current_context().exit(1)
