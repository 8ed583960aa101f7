"""``napari-fcm noise``."""

from pathlib import Path
from typing import Any

import click

from .. import engine
from . import options
from .console import say, short_errors, worded
from .targets import claim

VALUE_RANGE = click.option(
    "--value-range",
    metavar="LOW,HIGH",
    callback=options.parse_numbers,
    help="The intensities that the strengths count as 0 and 1.  [default: the image's minimum and maximum; "
    "0,255 for Gaussian, speckle and salt-and-pepper noise on an 8-bit image]",
)


@click.command()
@click.argument("image", type=options.EXISTING, metavar="INPUT")
@click.option(
    "--out", "-o", required=True, type=options.PATH, help="The file to write; its name sets the format."
)
@options.declared_options(engine.NOISE_PARAMETERS)
@VALUE_RANGE
@click.option(
    "--seed",
    "--rng",
    "seed",
    type=click.IntRange(0),
    help="Makes the noise repeatable.  [default: new, and printed]",
)
@options.AXES
@options.SERIES
@options.OVERWRITE_FILE
def noise(
    image: Path,
    out: Path,
    value_range: list[float] | None,
    seed: int | None,
    axes: str | None,
    series: int | str | None,
    overwrite: bool,
    **kinds: Any,
) -> None:
    """Write a noisy copy of an image, with the same type, units and geometry."""
    import secrets

    import numpy as np

    from ..io import lazy, read_image, write_image
    from ..io.formats import check_writable, list_files

    if not (strengths := options.given(kinds)):
        raise click.UsageError(f"give at least one of {', '.join(map(options.flag, kinds))}")
    seed = secrets.randbits(32) if seed is None else seed
    with short_errors():
        check_writable(out)
        claim(out, [image, *filter(Path.exists, list_files(image))], overwrite)
    with short_errors(image):
        source = read_image(image, axes=axes, series=series)
        for note in source.notes:
            say(f"Warning: {image}: {worded(note)}")
        lazy.require_room(source.data.nbytes, "adding noise to this image")
        noisy = engine.add_noise(
            np.asarray(source.data), **strengths, value_range=value_range, axes=source.axes, rng=seed
        )
        write_image(out, noisy, like=source)
    click.echo(f"Wrote {out} (--seed {seed}).", err=True)
