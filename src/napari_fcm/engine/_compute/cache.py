"""Keeps compiled kernels on disk, in place of numba's own cache.

numba's cache does not notice a change in another file that a kernel uses, fails on a damaged file, and shares
an index that two processes can overwrite. Here each compiled signature is one file with no index. Its name is
a hash of all that decides its content, it appears by a rename, and it starts with a checksum.
"""

import contextlib
import functools
import hashlib
import logging
import os
import pickle
import re
import secrets
import sys
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core import caching, config, serialize
from numba.core.compiler import CompileResult

from .fingerprint import fingerprint

_HEADER = b"napari-fcm kernel 1\n"
_FILE_NAME = re.compile(r"\w+-[0-9a-f]{32}\.kernel(\.[0-9a-f]{8})?")  # The last part marks a write under way.
_MAX_BYTES = 2**27  # All kernels take about 10 MB, so several versions can share a folder.
_SETTINGS = "BOUNDSCHECK", "DEBUGINFO_DEFAULT", "LOOP_VECTORIZE", "OPT", "SLP_VECTORIZE", "USING_SVML"

_log = logging.getLogger("napari_fcm")


@functools.cache
def cache_folder() -> Path | None:
    """The folder for the compiled kernels, or None if none can be written.

    numba chooses among ``NUMBA_CACHE_DIR``, the package's folder and the user's cache folder.
    """
    try:
        folder = Path(caching.CompileResultCacheImpl(fingerprint).locator.get_cache_path())
    except RuntimeError:
        return None
    if (chosen := getattr(config, "CACHE_DIR", "")) and folder.parent == Path(chosen):
        return folder.parent / "napari-fcm"  # All installations can share it.
    return folder


class KernelCache(caching.NullCache):
    """The cache of one kernel. Whatever goes wrong in it costs a compilation, and never fails a run."""

    def __init__(self, kernel: Any) -> None:
        self._kernel = kernel

    @property
    def cache_path(self) -> Path | None:
        return cache_folder()

    def load_overload(self, sig: Any, target_context: Any) -> CompileResult | None:
        target_context.refresh()
        try:
            if path := self._path(sig, target_context):
                return CompileResult._rebuild(target_context, *pickle.loads(_read(path)))
        except Exception as error:
            _log.debug("%s was not loaded from the cache: %r", self._kernel.__name__, error)
        _explain_the_wait()
        return None

    def save_overload(self, sig: Any, cres: Any) -> None:
        try:
            # Code with dynamic globals holds addresses that are valid in this process only.
            if (path := self._path(sig, cres.target_context)) and not cres.library.has_dynamic_globals:
                _remove_least_used(path.parent)
                _write(path, serialize.dumps(cres._reduce()))
        except Exception as error:
            _log.debug("%s was not saved in the cache: %r", self._kernel.__name__, error)

    def _path(self, signature: Any, context: Any) -> Path | None:
        if (folder := cache_folder()) is None:
            return None
        versions = sys.version, numba.__version__, llvmlite.__version__, np.__version__
        settings = tuple(repr(getattr(config, name, None)) for name in _SETTINGS)
        key = fingerprint((self._kernel, signature, context.codegen().magic_tuple(), versions, settings))
        return folder / f"{self._kernel.__name__}-{key[:32]}.kernel"


@functools.cache  # Once in each process.
def _explain_the_wait() -> None:
    if cache_folder():
        outlook = "Later runs reuse them."
    else:
        outlook = "To keep them for later runs, set NUMBA_CACHE_DIR to a folder that you can write to."
    _log.warning("napari-fcm is compiling its kernels for this machine. %s", outlook)


def _prefix(path: Path, content: bytes) -> bytes:
    """The checksum covers the name too, so content under another file's name counts as damaged."""
    return _HEADER + hashlib.sha256(path.name.encode() + content).digest()


def _read(path: Path) -> bytes:
    stored = path.read_bytes()
    content = stored[len(_prefix(path, b"")) :]
    if not stored.startswith(_prefix(path, content)):
        raise ValueError(f"{path} is damaged.")
    with contextlib.suppress(OSError):
        os.utime(path)  # For `_remove_least_used`.
    return content


def _write(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    unfinished = path.with_name(f"{path.name}.{secrets.token_hex(4)}")
    try:
        unfinished.write_bytes(_prefix(path, content) + content)
        unfinished.replace(path)
    finally:
        unfinished.unlink(missing_ok=True)


@functools.cache  # Once in each process that compiles.
def _remove_least_used(folder: Path) -> None:
    """Keep the files that were used last, up to `_MAX_BYTES`. Only a file with our name and header can go."""
    files = []
    for path in folder.glob("*.kernel*"):
        with contextlib.suppress(OSError):  # Another process may be removing files too.
            if _FILE_NAME.fullmatch(path.name):
                status = path.stat()
                files.append((status.st_mtime, status.st_size, path))
    total = 0
    for _, size, path in sorted(files, reverse=True):
        total += size
        if total > _MAX_BYTES:
            with contextlib.suppress(OSError):
                with path.open("rb") as file:
                    ours = file.read(len(_HEADER)) == _HEADER
                if ours:
                    path.unlink()
