"""Errors as one line each."""

from collections.abc import Iterator
from contextlib import contextmanager

#: The errors that a user can put right.
EXPECTED = (ValueError, TypeError, OSError, ImportError, MemoryError)


def explain(error: BaseException) -> str:
    """An error in one line, in the command's terms."""
    from ..io.atomic import STAGING_PREFIX
    from ..io.image import AmbiguousFileError

    if isinstance(error, AmbiguousFileError):
        return f"{error.problem}: give --{error.option}, such as --{error.option} {error.example}"
    if isinstance(error, OSError) and error.strerror:
        if not error.filename:  # As when a disk is full.
            return f"cannot read or write: {error.strerror}"
        folder, is_draft, _ = str(error.filename).partition(STAGING_PREFIX)
        if is_draft:  # Its hidden name means nothing to the user.
            return f"cannot write {error.filename2 or 'in ' + folder}: {error.strerror}"
    text = " ".join(str(error).split())
    return text if isinstance(error, EXPECTED) and text else f"{type(error).__name__} {text}".strip()


@contextmanager
def about(subject: str) -> Iterator[None]:
    """Say which file a ValueError is about."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{subject}: {explain(error)}") from error
