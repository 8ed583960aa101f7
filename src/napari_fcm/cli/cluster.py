"""Connects the command to a dask cluster."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def connected(address: str | None) -> Iterator[None]:
    """Make the cluster at `address`, if there is one, dask's scheduler."""
    if address is None:
        yield
        return
    try:
        from distributed import Client
    except ImportError:
        raise ImportError("--scheduler needs dask.distributed: run `pip install distributed`") from None
    try:
        client = Client(address)
    except OSError as error:
        raise OSError(f"cannot reach a dask scheduler at {address}: {error}") from None
    with client:
        yield
