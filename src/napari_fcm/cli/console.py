"""Messages and progress, on standard error."""

import codecs
import io
import sys
import unicodedata
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import click

from ..batch.errors import EXPECTED, explain
from ..engine.messages import Message
from .options import flag


def tolerate_any_console() -> None:
    """A cp1252 console or pipe has no λ, which is then spelled out, and no Chinese, which becomes "?"."""

    def spell(error: Any) -> tuple[str, int]:
        name = unicodedata.name(error.object[error.start], "")
        return name.split()[-1].lower() if name.startswith("GREEK") else "?", error.start + 1

    codecs.register_error("napari-fcm-spell", spell)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="napari-fcm-spell")


def worded(text: str) -> str:
    """A message, with its remedies as the command's options."""
    return Message.of(text).worded(flag)


@contextmanager
def short_errors(about: object = None) -> Iterator[None]:
    """End the command with a message, and no traceback, on an error that the user can put right."""
    try:
        yield
    except EXPECTED as error:
        message = explain(error)
        raise click.ClickException(worded(message.about(str(about)) if about else message)) from error


def say(message: str) -> None:
    """Print a line without breaking a progress bar."""
    from tqdm import tqdm

    with tqdm.external_write_mode(sys.stderr):
        click.echo(message.encode(errors="replace").decode(), err=True)


def speaker(quiet: bool) -> Callable[[str, str], None]:
    """A function that prints a batch's lines, by their level."""

    def speak(level: str, line: str) -> None:
        if level != "info" or not quiet:
            say(f"Warning: {worded(line)}" if level == "warning" else worded(line))

    return speak


@contextmanager
def progress_bar(quiet: bool) -> Iterator[Callable[[float], object]]:
    """A function that moves a bar to the fraction done. The bar shows only on a terminal."""
    from tqdm import tqdm

    layout = "{percentage:3.0f}%|{bar:24}| {elapsed}<{remaining}"
    with tqdm(total=1, disable=quiet or None, leave=False, bar_format=layout, miniters=0) as bar:
        yield lambda fraction: bar.update(min(fraction, 1) - bar.n)
