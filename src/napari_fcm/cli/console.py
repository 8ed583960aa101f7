"""Messages and progress, on standard error."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import click


def explain(error: BaseException) -> str:
    """An error in one line, in the command's terms."""
    from ..io.image import AmbiguousFileError

    if isinstance(error, AmbiguousFileError):
        return f"{error.problem}: give --{error.option}, such as --{error.option} {error.example}"
    text = " ".join(str(error).split())
    expected = isinstance(error, ValueError | TypeError | OSError | ImportError | MemoryError)
    return text if expected and text else f"{type(error).__name__} {text}".strip()


@contextmanager
def short_errors(about: object = None) -> Iterator[None]:
    """End the command with a message, and no traceback, on an error that the user can put right."""
    try:
        yield
    except (ValueError, TypeError, OSError, ImportError, MemoryError) as error:
        raise click.ClickException(f"{about}: {explain(error)}" if about else explain(error)) from error


def say(message: str) -> None:
    """Print a line without breaking a progress bar."""
    from tqdm import tqdm

    with tqdm.external_write_mode(sys.stderr):
        click.echo(message.encode(errors="replace").decode(), err=True)


def progress_bar(total: int, quiet: bool) -> Any:
    """A bar over `total` images, which shows only on a terminal."""
    from tqdm import tqdm

    layout = "{percentage:3.0f}%|{bar:24}| {elapsed}<{remaining} {desc}"
    return tqdm(total=total, disable=quiet or None, leave=False, bar_format=layout, miniters=0)
