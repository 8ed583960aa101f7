"""Temporary folders for arrays that are too large for memory. A later run removes those of a killed one."""

import json
import os
import platform
import shutil
import tempfile
import weakref
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")

_PREFIX = "napari-fcm-"
_OWNER, _DATA = "owner.json", "data"
_VERSION = 1


def in_temporary_folder(create: Callable[[Path], T]) -> T:
    """Return ``create(path)`` for a new, empty folder, which is removed once nothing refers to the result.

    The folder lies in dask's ``temporary-directory``, or else in the system's. A record beside it names this
    process, so that a later run can remove the folder if this one is killed.
    """
    import dask

    parent = Path(dask.config.get("temporary-directory", None) or tempfile.gettempdir())
    _remove_abandoned(parent)
    folder = Path(tempfile.mkdtemp(prefix=_PREFIX, dir=parent))
    try:
        (folder / _OWNER).write_text(json.dumps(_record(folder, os.getpid())), "ascii")
        (folder / _DATA).mkdir()
        made = create(folder / _DATA)
    except BaseException:
        _remove(folder)
        raise
    weakref.finalize(made, _remove_own, folder, os.getpid())
    return made


def _record(folder: Path, process: int) -> dict[str, object]:
    """The record holds the folder's own name, so a copy that a user made is never taken for ours."""
    return {"version": _VERSION, "folder": str(folder.resolve()), "host": platform.node(), "process": process}


def _remove_abandoned(parent: Path) -> None:
    """Remove the folders whose record names a process on this machine that has ended."""
    import psutil

    for folder in parent.glob(f"{_PREFIX}*"):
        with suppress(OSError, ValueError, TypeError, KeyError):  # Then it is not ours, or not yet complete.
            record = json.loads((folder / _OWNER).read_bytes())
            if record == _record(folder, record["process"]) and not psutil.pid_exists(record["process"]):
                _remove(folder)


def _remove_own(folder: Path, process: int) -> None:
    if os.getpid() == process:  # A forked worker must leave it to its parent.
        _remove(folder)


def _remove(folder: Path) -> None:
    """The record goes last, so that a later run can finish a removal that was interrupted."""
    shutil.rmtree(folder / _DATA, ignore_errors=True)
    with suppress(OSError):
        if not (folder / _DATA).exists():
            (folder / _OWNER).unlink(missing_ok=True)
            folder.rmdir()
