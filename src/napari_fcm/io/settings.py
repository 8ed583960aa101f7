"""The settings of a segmentation as versioned JSON, shared by the widgets and the command line."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from .atomic import PathLike, atomic

FORMAT = "napari-fcm-settings"
VERSION = 1

# Arguments of `segment` itself. Every other name is a parameter of the method.
GENERAL = ("method", "n_clusters", "axes", "spacing", "centers")


def save_settings(path: PathLike, parameters: Mapping[str, Any]) -> None:
    """Save keyword arguments of `segment`, such as ``result.parameters``.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "settings.json")
    ...     save_settings(path, {"method": "fcm", "n_clusters": 4})
    ...     load_settings(path)
    {'method': 'fcm', 'n_clusters': 4}
    """
    write_json(path, settings_document(parameters))


def settings_document(parameters: Mapping[str, Any]) -> dict[str, Any]:
    """The content of a settings file."""
    return {"format": FORMAT, "version": VERSION, "parameters": dict(parameters)}


def load_settings(path: PathLike) -> dict[str, Any]:
    """Load a settings file of this or an earlier release.

    Returns
    -------
    dict
        Keyword arguments of `segment`.

    Raises
    ------
    ValueError
        If the file is not a settings file, comes from a later release, or holds an invalid setting.
    """
    name = Path(path).name
    try:
        document = json.loads(
            Path(path).read_bytes(), object_pairs_hook=_without_repeats, parse_float=_number
        )
    except ValueError as error:
        raise ValueError(f"{name} is not valid JSON: {error}") from None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise ValueError(f'{name} is not a settings file: it lacks "format": "{FORMAT}"')
    version, parameters = document.get("version"), document.get("parameters")
    if isinstance(version, int) and version > VERSION:
        raise ValueError(f"{name} has settings version {version}; upgrade napari-fcm to open it")
    if version != VERSION:
        raise ValueError(f'{name}: "version" must be the number {VERSION}, not {version!r}')
    if not isinstance(parameters, dict):
        raise ValueError(f'{name} has no "parameters" object')
    if misplaced := set(document) - {"format", "version", "parameters", "run"}:
        raise ValueError(f'{name}: {", ".join(sorted(misplaced))} must be inside "parameters"')
    try:
        check_settings(parameters)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name}: {error}") from None
    return parameters


def check_settings(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Check what can be checked without an image, and return the settings with every default filled in."""
    from ..engine import DEFAULT_METHOD, get_method, resolve_axes
    from ..engine.parameters import N_CLUSTERS, check_parameters

    method = get_method(settings.get("method", DEFAULT_METHOD))
    centers, axes, spacing = (settings.get(name) for name in ("centers", "axes", "spacing"))
    if axes is not None:
        resolve_axes((2,) * len(str(axes)), axes)
    for name, value in ("centers", centers), ("spacing", spacing):
        if value is not None and (np.ndim(value) == 0 or np.asarray(value).dtype.kind not in "iuf"):
            raise TypeError(f"{name} must be a list of numbers, not {value!r}")
    if spacing is not None and not (np.ndim(spacing) == 1 and all(0 < step < np.inf for step in spacing)):
        raise ValueError(f"spacing must be positive and finite, not {spacing!r}")
    own = {name: value for name, value in settings.items() if name not in GENERAL}
    general: dict[str, Any] = {"method": method.name}
    if centers is None or "n_clusters" in settings:  # Otherwise the centres give the number.
        count = settings.get("n_clusters", N_CLUSTERS.default)
        general["n_clusters"] = count if count == "auto" else N_CLUSTERS.check(count)
    general |= {"axes": axes, "spacing": spacing, "centers": centers}
    return general | check_parameters(method.parameters, own, f"method {method.name!r}")


def write_json(path: PathLike, document: Any, indent: int | None = 2) -> None:
    """Write JSON, whole or not at all. NumPy arrays and numbers become lists and numbers."""
    text = json.dumps(document, indent=indent, default=_plain)
    with atomic(path) as draft:
        draft.write_text(text + "\n", encoding="utf-8")


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    raise TypeError(f"a {type(value).__name__} cannot be saved as a setting")


def _number(text: str) -> float:
    """JSON has one kind of number, and some programs write every whole one as 2.0."""
    return int(text[:-2]) if text.endswith(".0") else float(text)


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in pairs:
        if key in found:
            raise ValueError(f"{key!r} is given twice")
        found[key] = value
    return found
