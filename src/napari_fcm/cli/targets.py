"""The check before a command writes a file that the user names."""

import os
from collections.abc import Iterable
from pathlib import Path


def claim(path: Path, inputs: Iterable[Path], overwrite: bool) -> None:
    """Refuse a path that is an input, or that exists unless `overwrite` is given, and try its folder."""
    from ..io.atomic import staging
    from ..io.paths import real_path

    target = real_path(path)
    for each in inputs:
        inside = each.is_dir() and target.is_relative_to(real_path(each))
        if inside or real_path(each).is_relative_to(target) or (path.exists() and path.samefile(each)):
            raise ValueError(f"{path} would replace or alter the input {each}: give another name")
    if os.path.lexists(path) and not overwrite:
        raise FileExistsError(f"{path} exists: give --overwrite to replace it")
    path.parent.mkdir(parents=True, exist_ok=True)
    with staging(path.parent):  # So that a read-only one shows before the work.
        pass
