"""Outputs appear whole or not at all."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

PathLike = str | os.PathLike[str]

STAGING_PREFIX = ".napari-fcm-partial-"


@contextmanager
def staging(folder: PathLike) -> Iterator[Path]:
    """A hidden folder inside `folder`, hence on its file system, that is removed afterwards."""
    if not Path(folder).is_dir():
        raise FileNotFoundError(f"the folder {folder} does not exist")
    stage = Path(tempfile.mkdtemp(prefix=STAGING_PREFIX, dir=folder)).absolute()
    try:
        yield stage
    finally:
        shutil.rmtree(stage, ignore_errors=True)


def publish(draft: Path, path: Path) -> None:
    """Move a finished file or folder from its staging folder to `path`, replacing what is there."""
    if draft.is_file():
        with draft.open("rb+") as file:
            os.fsync(file.fileno())  # Or a power cut could leave the new name on an empty file.
    elif path.is_dir():
        # A folder cannot be renamed over another: the old one leaves whole, and goes with the staging folder.
        path.rename(draft.with_name("replaced"))
    draft.replace(path)


@contextmanager
def atomic(path: PathLike) -> Iterator[Path]:
    """Give a temporary path to write to, which becomes `path` if the block succeeds."""
    path = Path(path)
    with staging(path.parent) as stage:
        yield stage / path.name
        publish(stage / path.name, path)
