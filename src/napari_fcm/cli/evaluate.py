"""``napari-fcm evaluate``."""

import functools
import json
import math
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from .. import engine
from ..engine.parameters import MAX_CLUSTERS
from . import options
from .console import explain, say, short_errors
from .targets import claim

if TYPE_CHECKING:
    from ..io.image import ImageFile
    from ..io.sources import Source

_BY_PRODUCTS = ("_memberships", "_objects", "_overlay")


@click.command()
@click.argument("labels", nargs=-1, required=True, type=options.PATH, metavar="LABELS...")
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
    "--metrics",
    metavar="NAME,...|all",
    help="Such as accuracy,ari,dice,jaccard,pri,bde.  [default: all but the costly bde]",
)
@options.AXES
@click.option(
    "--out", "-o", "--csv", "out", type=options.PATH, help="Also write the scores to this CSV file."
)
@click.option("--json", "as_json", is_flag=True, help="Print JSON, which includes the confusion tables.")
@options.OVERWRITE
def evaluate(
    labels: tuple[Path, ...],
    truth: Path,
    mask: Path | None,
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
    from ..io.formats import split_name
    from ..io.sources import find_sources
    from ..io.tables import stack_tables, write_csv
    from .companions import Companions

    with short_errors():
        partners = {role: Companions(path, role) for role, path in (("truth", truth), ("mask", mask)) if path}

        @functools.cache
        def stems_in(folder: Path) -> set[str]:
            return {split_name(path)[0] for path in folder.iterdir()}

        def is_no_result(path: Path) -> bool:
            stem = split_name(path)[0]
            is_source = f"{stem}_labels" in stems_in(path.parent)  # The results were written beside it.
            return is_source or stem.endswith(_BY_PRODUCTS) or any(p.is_one(path) for p in partners.values())

        sources = find_sources(labels, ignore=is_no_result)[0]
        if not sources:
            raise ValueError(f"there is no image in {', '.join(map(str, labels))}")
        if out:
            read = [*sources, *(source for partner in partners.values() for source in partner.sources)]
            claim(out, [path for source in read for path in source.paths if path.exists()], overwrite)
    names = metrics if metrics in (None, "all") else [name.strip() for name in str(metrics).split(",")]
    results = {}
    for source in sources:
        stems = [source.stem.removesuffix("_labels"), source.stem]
        try:
            others = {role: partner.of(source, stems) for role, partner in partners.items()}
            results[source.name] = _score(source, others, axes, names)
        except Exception as error:  # As in a batch, one bad file does not stop the others.
            say(f"Error: {source.name}: {explain(error)}")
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
    source: "Source", others: Mapping[str, "Source"], axes: str | None, metrics: Any
) -> dict[str, Any]:
    from ..io.grids import read_labels

    image: ImageFile = read_labels(source.paths)
    if axes:
        image = image.with_axes(axes)
    if image.axes != image.label_axes:  # Labels have no channels, whatever the file calls its planes.
        image = image.with_axes("".join("T" if letter in "CS" else letter for letter in image.axes))
    arrays = {}
    for role, other in others.items():
        try:
            arrays[role] = read_labels(other.paths, like=image).data
        except ValueError as error:
            raise ValueError(f"the {role} {other.name}: {explain(error)}") from error
    return engine.evaluate(image.data, **arrays, axes=image.axes, spacing=image.spacing, metrics=metrics)


def flatten(scores: Mapping[str, Any]) -> dict[str, float]:
    """One number a column: scores for each class are named after the reference's classes."""
    row = {name: value for name, value in scores.items() if isinstance(value, float)}
    for name in "dice", "jaccard":
        if len(scores.get(name, ())) > MAX_CLUSTERS:  # Objects, whose numbers mean nothing in another file.
            row[f"mean_{name}"] = float(scores[name].mean())
        elif name in scores:
            row |= {f"{name}_{k}": float(v) for k, v in zip(scores["classes"], scores[name], strict=True)}
    return row | {"pixels": scores["pixels"]}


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


def _plain(scores: Mapping[str, Any]) -> dict[str, Any]:
    """Scores that strict JSON can hold."""
    plain = {name: value.tolist() if hasattr(value, "tolist") else value for name, value in scores.items()}
    return {k: None if isinstance(v, float) and not math.isfinite(v) else v for k, v in plain.items()}
