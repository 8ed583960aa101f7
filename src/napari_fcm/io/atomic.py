"""Outputs appear whole or not at all."""

import os
import platform
import shutil
import time
import uuid
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

PathLike = str | os.PathLike[str]

STAGING_PREFIX = ".napari-fcm-partial-"


def long_path(path: Path) -> Path:
    """The absolute path. On Windows it has the prefix that lifts the limit of 260 characters."""
    if os.name != "nt":
        return path.absolute()
    text = os.path.abspath(path)  # noqa: PTH100  # After the prefix, Windows no longer understands "..".
    if text.startswith(("\\\\?\\", "\\\\.\\")):
        return Path(text)
    return Path("\\\\?\\UNC" + text[1:] if text.startswith("\\\\") else "\\\\?\\" + text)


def as_typed(path: object) -> str:
    """A path for a message, without the prefix of `long_path`."""
    return str(path).replace("\\\\?\\UNC", "\\").removeprefix("\\\\?\\")


@contextmanager
def staging(folder: PathLike) -> Iterator[Path]:
    """A hidden folder inside `folder`, hence on its file system, that is removed afterwards."""
    if not Path(folder).is_dir():
        raise FileNotFoundError(f"the folder {folder} does not exist")
    # Not by `tempfile`: its folders are private, and on Windows so is all that is ever made in them.
    stage = long_path(Path(folder)) / f"{_own_prefix()}{os.getpid()}-{uuid.uuid4().hex[:12]}"
    stage.mkdir()
    try:
        yield stage
    finally:
        shutil.rmtree(stage, ignore_errors=True)


def version_of(path: Path) -> tuple[int, ...]:
    """What changes whenever a file is written or replaced, for a cache's key."""
    status = path.stat()
    return status.st_size, status.st_ino, status.st_mtime_ns, status.st_ctime_ns


def _own_prefix() -> str:
    return f"{STAGING_PREFIX}{zlib.crc32(platform.node().encode()):08x}-"


def sweep(folder: Path) -> None:
    """Remove the staging folders of killed runs. Those of live processes, and of other machines, stay."""
    import psutil

    for stage in long_path(folder).glob(f"{_own_prefix()}*"):
        process = stage.name.removeprefix(_own_prefix()).partition("-")[0]
        if process.isdigit() and not psutil.pid_exists(int(process)):
            shutil.rmtree(stage, ignore_errors=True)


def _rename(source: Path, target: Path) -> None:
    """Windows refuses while either is open, as it is for a moment in a virus scanner or in another run."""
    if os.name != "nt":
        source.replace(target)
        return
    for pause in 0.01, 0.03, 0.1, 0.3, 1.0, None:
        try:
            source.replace(target)
            return
        except PermissionError as error:
            if pause is None:
                error.strerror = "It is open in another program, or it is read-only"
                raise
            time.sleep(pause)


def discard(path: Path, stage: Path) -> Path:
    """Remove a file or folder in one step, by moving it into a staging folder. Returns where it went."""
    aside = stage / f"discarded-{uuid.uuid4().hex[:12]}"
    with suppress(FileNotFoundError):
        _rename(path, aside)
    return aside


def publish(draft: Path, path: Path) -> None:
    """Move a finished file or folder from its staging folder to `path`, replacing what is there."""
    if draft.is_file():
        with draft.open("rb+") as file:
            os.fsync(file.fileno())  # Or a power cut could leave the new name on an empty file.
        _rename(draft, path)
        return
    aside = discard(path, draft.parent)  # A folder cannot be renamed over another.
    try:
        _rename(draft, path)
    except BaseException:
        if os.path.lexists(aside):
            aside.rename(path)
        raise


@contextmanager
def atomic(path: PathLike) -> Iterator[Path]:
    """Give a temporary path to write to, which becomes `path` if the block succeeds."""
    path = Path(path)
    with staging(path.parent) as stage:
        try:
            yield stage / path.name
            publish(stage / path.name, path)
        except OSError as error:
            if error.errno and (error.filename is None or str(error.filename).startswith(str(stage))):
                error.filename = str(path)  # A failed write names no file, or else the draft.
            raise
