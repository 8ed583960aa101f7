"""``napari-fcm evaluate``."""

import json
import math
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from .. import engine
from ..batch.errors import explain
from ..engine.analysis.metrics import CLASS_SCORES, DISTANCES
from ..engine.parameters import MAX_CLUSTERS
from . import options, shared
from .console import say, short_errors, worded
from .targets import claim

if TYPE_CHECKING:
    from ..io.sources import Source

# The numbers of objects mean nothing in another file, and nor do these.
_BY_CLASS = (*CLASS_SCORES, "classes", "matches", "confusion", "confusion_rows", "confusion_columns")
_COUNTS = ("splits", "merges", "true_objects", "found_objects", "pixels")


@click.command()
@shared.paths("labels", "LABELS...")
@click.option(
    "--truth",
    required=True,
    type=options.EXISTING,
    help="The reference labels. Or a folder of them, named STEM or STEM_truth for STEM_labels.",
)
@click.option(
    "--mask", type=options.EXISTING, help="Score only where this image is not 0. Or a folder of masks."
)
@click.option(
    "--memberships",
    type=options.EXISTING,
    help="The memberships that `segment --memberships` wrote, for the partition coefficient and the "
    "partition entropy. Or a folder of them.",
)
@click.option(
    "--ignore",
    type=int,
    metavar="N",
    help="Leave out the pixels where the reference is N, as 0 outside a brain.",
)
@click.option(
    "--objects/--no-objects",
    default=None,
    help="The labels are objects: give their precision, recall and F1, with splits and merges.  [default: "
    f"for STEM_objects, and for more than {MAX_CLUSTERS} labels]",
)
@click.option(
    "--metrics",
    metavar="NAME,...|all",
    help="Such as accuracy,ari,dice,jaccard,sensitivity,hd95,pri,bde. Distances are in the unit of the "
    "labels' voxel size.  [default: all but the costly hd95 and bde]",
)
@options.AXES
@click.option(
    "--out", "-o", "--csv", "out", type=options.PATH, help="Also write the scores to this CSV file."
)
@click.option("--json", "as_json", is_flag=True, help="Print JSON, which includes the confusion tables.")
@options.OVERWRITE_FILE
def evaluate(
    labels: list[Path],
    truth: Path,
    mask: Path | None,
    memberships: Path | None,
    ignore: int | None,
    objects: bool | None,
    metrics: str | None,
    axes: str | None,
    out: Path | None,
    as_json: bool,
    overwrite: bool,
) -> None:
    """Score label images, or folders of them, against a reference.

    Classes are matched to the reference's first, so their numbers need not agree. The exit status is 1 if
    any file failed.
    """
    from ..batch.companions import Companions
    from ..batch.measuring import find_labels, image_stem
    from ..io.tables import stack_tables, write_csv

    with short_errors():
        given = {"truth": truth, "mask": mask, "memberships": memberships}
        partners = {role: Companions(path, role) for role, path in given.items() if path}

        sources = find_labels(labels, bool(objects), list(partners.values()))
        if out:
            read = [*sources, *(source for partner in partners.values() for source in partner.sources)]
            claim(out, [path for source in read for path in source.paths if path.exists()], overwrite)
    names = metrics if metrics in (None, "all") else [name.strip() for name in str(metrics).split(",")]
    results = {}
    for source in sources:
        stems = [image_stem(source.stem), source.stem]
        try:
            others = {role: partner.of([source], stems) for role, partner in partners.items()}
            results[source.name] = _score(source, others, axes, metrics=names, ignore=ignore, objects=objects)
        except Exception as error:  # As in a batch, one bad file does not stop the others.
            say(f"Error: {source.name}: {worded(explain(error))}")
    rows = [{"file": name, **flatten(scores)} for name, scores in results.items()]
    table = stack_tables({name: [value] for name, value in row.items()} for row in rows)
    if as_json:
        click.echo(json.dumps([{"file": name, **_plain(scores)} for name, scores in results.items()]))
    elif rows:
        click.echo(format_table(table))
    if out and rows:
        with short_errors():
            write_csv(out, table)
    if len(results) < len(sources):
        click.get_current_context().exit(1)


def _score(
    source: "Source", others: Mapping[str, "Source"], axes: str | None, **options: Any
) -> dict[str, Any]:
    import numpy as np

    from ..batch.measuring import read_alone
    from ..batch.reading import class_maps, labels_on

    image = read_alone(source, axes)
    arrays: dict[str, Any] = {
        role: labels_on(image, other, role) for role, other in others.items() if role != "memberships"
    }
    if "memberships" in others:
        arrays["memberships"] = np.stack(class_maps(others["memberships"], image, "memberships"))
    if options["objects"] is None and options["metrics"] is None and source.stem.endswith("_objects"):
        options["objects"] = True
    scores = engine.evaluate(image.data, **arrays, axes=image.axes, spacing=image.spacing, **options)
    hidden = _BY_CLASS if "object_f1" in scores and options["metrics"] is None else ()
    unit = {"distance_unit": image.unit or "px"} if scores.keys() & DISTANCES else {}
    return {name: value for name, value in scores.items() if name not in hidden} | unit


def flatten(scores: Mapping[str, Any]) -> dict[str, float | str]:
    """One number a column: scores for each class are named after the reference's classes."""
    row: dict[str, float | str] = {name: value for name, value in scores.items() if isinstance(value, float)}
    for name in CLASS_SCORES:
        if len(scores.get(name, ())) > MAX_CLUSTERS:  # Objects, whose numbers mean nothing in another file.
            row[f"mean_{name}"] = float(scores[name].mean())
        elif name in scores:
            row |= {f"{name}_{k}": float(v) for k, v in zip(scores["classes"], scores[name], strict=True)}
    return row | {name: scores[name] for name in ("distance_unit", *_COUNTS) if name in scores}


def format_table(table: Mapping[str, list[Any]]) -> str:
    """Aligned columns, the first to the left."""
    columns = []
    for index, (name, values) in enumerate(table.items()):
        cells = [
            name,
            *("-" if v is None else f"{v:.4f}" if isinstance(v, float) else str(v) for v in values),
        ]
        width = max(map(len, cells))
        columns.append([cell.rjust(width) if index else cell.ljust(width) for cell in cells])
    return "\n".join("  ".join(row) for row in zip(*columns, strict=True))


def _plain(value: Any) -> Any:
    """Scores as strict JSON can hold them."""
    if isinstance(value, Mapping):
        return {name: _plain(each) for name, each in value.items()}
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, list):
        return list(map(_plain, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value
