"""Errors as one line each."""

from collections.abc import Iterator
from contextlib import contextmanager

from ..engine.messages import Message

#: The errors that a user can put right.
EXPECTED = (ValueError, TypeError, OSError, ImportError, MemoryError)


def explain(error: BaseException) -> Message:
    """An error in one line, with its remedies."""
    from ..io.atomic import STAGING_PREFIX, as_typed

    if error.args and isinstance(error.args[0], Message):
        return error.args[0]
    if isinstance(error, OSError) and error.strerror:
        if not error.filename:  # As when a disk is full.
            return Message(f"cannot read or write: {error.strerror}")
        folder, is_draft, _ = as_typed(error.filename).partition(STAGING_PREFIX)
        if is_draft:  # Its hidden name means nothing to the user.
            return Message(f"cannot write {error.filename2 or 'in ' + folder}: {error.strerror}")
    text = " ".join(str(error).split())
    return Message(text if isinstance(error, EXPECTED) and text else f"{type(error).__name__} {text}".strip())


@contextmanager
def about(subject: str) -> Iterator[None]:
    """Say which file a ValueError is about."""
    try:
        yield
    except ValueError as error:
        raise ValueError(explain(error).about(subject)) from error
