"""The options that `segment`, `fit` and `measure` have in common, and what is made of them."""

import glob
import sys
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ..engine import DEFAULT_METHOD, METHODS, get_method
from ..engine.analysis.measure import MEASURE_PARAMETERS
from ..engine.analysis.objects import SPLIT_PARAMETERS
from ..engine.parameters import MAX_CLUSTERS, N_CLUSTERS
from . import options

if TYPE_CHECKING:
    from ..batch import Reading, Selection
    from ..io import Settings


def _expanded(context: click.Context, parameter: click.Parameter, paths: tuple[Path, ...]) -> list[Path]:
    """Windows' shells leave wildcards to the program."""
    found = []
    for path in paths:
        expands = sys.platform == "win32" and not path.exists()
        found += sorted(map(Path, glob.glob(str(path.expanduser())) if expands else ())) or [path]  # noqa: PTH207
    return found


def paths(name: str, metavar: str) -> options.Decorator:
    return click.argument(
        name, nargs=-1, required=True, type=options.PATH, metavar=metavar, callback=_expanded
    )


FILES = options.section(
    "Which files",
    click.option("--recursive", "-r", is_flag=True, help="Search subfolders too."),
    click.option(
        "--pattern",
        help='The end of each path, such as "{condition}/{well}_{channel}.tif". Files that differ only in '
        "{channel} are one image, and other fields become columns.",
    ),
    click.option("--include", multiple=True, metavar="GLOB", help='Take only files such as "*_DAPI.tif".'),
    click.option("--exclude", multiple=True, metavar="GLOB", help='Pass over files such as "*_thumb*".'),
    options.listing(
        "--bids", metavar="SUFFIX,...", help="The contrasts to take from a BIDS dataset.  [default: T1w]"
    ),
    click.option(
        "--stack",
        metavar="Z|T|C|TZ",
        help="Read numbered files as the planes, frames or channels of one image.",
    ),
    options.SERIES,
)
READING = options.section(
    "How to read them",
    options.listing(
        "--channel-names", metavar="NAME,...", help="A name for every channel.  [default: from the file]"
    ),
    options.AXES,
    click.option(
        "--spacing",
        metavar="[Z,]Y,X",
        callback=options.parse_spacing,
        help="Voxel size.  [default: from the file]",
    ),
    click.option("--unit", help="The unit of --spacing, such as um or mm.  [default: the file's]"),
)
CLUSTERS = click.option(
    "--clusters",
    "--n-clusters",
    "-c",
    "n_clusters",
    metavar="N|auto",
    callback=options.parse_clusters,
    help=f"Number of classes, 2 to {MAX_CLUSTERS}.  [default: {N_CLUSTERS.default}, or 2 for objects]",
)
CENTERS = click.option(
    "--centers",
    metavar="V,V,...",
    callback=options.parse_numbers,
    help="The rough intensity of each class, in the image's units, such as -800,-100,40,400.",
)
CHANNEL = options.listing(
    "--channel",
    "channels",
    metavar="NAME|N,...|all",
    help="The channel to segment, by name or by number from 0. Objects and a fit without strokes "
    "need it, unless the image is grey or colour.  [default: all together]",
)
METHOD = click.option(
    "--method", metavar="NAME", help=f"One of {', '.join(METHODS)}.  [default: {DEFAULT_METHOD}]"
)
MASK = click.option(
    "--mask",
    type=options.EXISTING,
    help="Use only pixels where this image is not 0. Or a folder of masks, named STEM, STEM_mask or as in "
    "BIDS.  [default: a BIDS dataset's derivatives]",
)
NO_MASK = click.option(
    "--no-mask", is_flag=True, help="Use no mask, although the settings or BIDS expect one."
)
SETTINGS = click.option(
    "--settings",
    type=options.EXISTING_FILE,
    help="A settings file, saved by napari or by an earlier run. Options given here take precedence.",
)
QUIET = click.option("--quiet", "-q", is_flag=True, help="Print only warnings and errors.")
MEASUREMENTS = options.section(
    "Measurements",
    options.declared_options(MEASURE_PARAMETERS),
    click.option(
        "--positive",
        metavar="COLUMN",
        help="Mark the objects that are above --cut in this column, such as mean_intensity_GFP.",
    ),
    click.option("--cut", type=float, help="One value for all images.  [default: proposed from all objects]"),
)
EXPORTS = (
    click.option("--rois", is_flag=True, help="Also write the objects as ImageJ ROIs."),
    click.option("--geojson", is_flag=True, help="Also write the objects as GeoJSON, for QuPath."),
)
METHOD_OPTIONS = options.section("The methods' own", options.method_options())


def take_selection(values: dict[str, Any]) -> "Selection":
    """Each ``take_`` function removes its options from `values`, until only the method's are left."""
    from ..batch import Selection

    names = "recursive", "pattern", "include", "exclude", "bids", "stack"
    return Selection(**{name: values.pop(name) for name in names})


def take_reading(values: dict[str, Any], keep_lazy: bool = False) -> "Reading":
    from ..batch import Reading

    if values["unit"] and not values["spacing"]:
        raise click.UsageError("--unit is the unit of --spacing, so give both")
    names = "axes", "spacing", "unit", "series"
    return Reading(**{name: values.pop(name) for name in names}, keep_lazy=keep_lazy)


def take_mask(values: dict[str, Any]) -> Path | bool | None:
    mask: Path | None = values.pop("mask")
    if values.pop("no_mask"):
        if mask:
            raise click.UsageError("give --mask or --no-mask, not both")
        return False
    return mask


def take_settings(values: dict[str, Any], path: Path | None) -> "Settings":
    """The settings file, with the options about channels and measurements laid over it."""
    from ..io import Settings, read_settings

    saved = read_settings(path) if path else Settings()
    declared = [parameter for parameter in MEASURE_PARAMETERS if parameter.name in values]
    # A saved cut belongs to the saved column.
    positive = {"column": column} if (column := values.pop("positive", None)) is not None else saved.positive
    if (cut := values.pop("cut", None)) is not None:
        positive = {**(positive or {}), "cut": cut}
    return replace(
        saved,
        positive=positive,
        channels=values.pop("channels", ()) or saved.channels,
        channel_names=values.pop("channel_names") or saved.channel_names,
        measurements={**saved.measurements, **options.take(values, declared)},
    )


def with_method(settings: "Settings", values: dict[str, Any]) -> "Settings":
    """The settings with the options that are left, the method's, laid over them."""
    from ..io.settings import GENERAL

    if method := values["method"]:
        known = {*GENERAL, *(parameter.name for parameter in get_method(method).parameters)}
        if others := [name for name in settings.parameters if name not in known]:
            raise ValueError(
                f"the settings are for another method than {method}, which has no {', '.join(others)}: "
                "remove those from the file, or leave out --method"
            )
    return replace(settings, parameters={**settings.parameters, **options.given(values)})


def take_objects(values: dict[str, Any]) -> dict[str, Any]:
    """The options about objects that the user gave."""
    classes = [int(each) if each.isdecimal() else each for each in values.pop("object_class")]
    return options.take(values, SPLIT_PARAMETERS) | ({"classes": classes} if classes else {})


OBJECT_OPTIONS = (
    options.listing(
        "--object-class",
        metavar="N|NAME,...",
        help="The class to split, or several to join.  [default: the one that is not the background]",
    ),
    options.declared_options(SPLIT_PARAMETERS),
)
