"""Hides a library's warnings for a moment."""

import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

_lock = threading.RLock()


@contextmanager
def quietly(message: str = "") -> Iterator[None]:
    """One thread at a time: two that overlapped would restore each other's filter, and leave it for good."""
    with _lock, warnings.catch_warnings():
        warnings.filterwarnings("ignore", message)
        yield
