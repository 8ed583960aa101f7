"""The settings of a job as versioned JSON, shared by the widgets and the command line."""

import json
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from ..engine.messages import Message, Remedy
from .atomic import PathLike
from .documents import as_json, errors_about, read_json, write_json
from .migration import migrate

FORMAT = "napari-fcm-settings"
VERSION = 3

# Arguments of `segment` itself. Every other name is a parameter of the method.
GEOMETRY = ("axes", "spacing")
GENERAL = ("method", "n_clusters", "centers", *GEOMETRY)
#: As `Settings.channels`, says that every channel is meant.
ALL = ("all",)

_SECTIONS = (
    "parameters",
    "channels",
    "channel_names",
    "model",
    "objects",
    "measurements",
    "positive",
    "masked",
    "with_priors",
    "brain",
)


@dataclass(frozen=True)
class Settings:
    """Everything that leads from an image to its labels, objects and tables.

    Attributes
    ----------
    parameters : mapping
        Keyword arguments of `segment`. With a `model`, only ``axes``, ``spacing`` and ``sensitivity``.
    channels : sequence of str or int
        The channels to segment, by name or by number from 0. If there are none, they are those that the
        model was fitted on, or else all together. To find objects in all of them, give ``["all"]``.
    channel_names : sequence of str
        A name for each channel of the image, in place of the file's.
    model : Model, optional
    objects : mapping, optional
        Keyword arguments of `split_objects`, and ``classes``: the numbers or names of the classes to split,
        or None for the one that is not the background. Without it there are no objects.
    measurements : mapping
        Keyword arguments of `measure_objects`.
    positive : mapping, optional
        An object is positive if its number in ``column`` is above ``cut``. Without a ``cut``, one is proposed
        from all objects of the job.
    masked, with_priors : bool
        Whether the settings were made with a mask, and with prior maps. Those belong to one image, and are
        not saved.
    brain : bool
        As in `segment`: the images are MR scans of heads, and those without a mask get one extracted.
    notes : tuple of str
        What was dropped when a file of an earlier release was opened.
    """

    parameters: Mapping[str, Any] = field(default_factory=dict)
    channels: Sequence[str | int] = ()
    channel_names: Sequence[str] = ()
    model: Any = None
    objects: Mapping[str, Any] | None = None
    measurements: Mapping[str, Any] = field(default_factory=dict)
    masked: bool = False
    with_priors: bool = False
    notes: tuple[str, ...] = field(default=(), compare=False)
    brain: bool = field(default=False, kw_only=True)
    positive: Mapping[str, Any] | None = field(default=None, kw_only=True)

    @property
    def some_channels(self) -> tuple[str | int, ...]:
        """The channels to segment, unless all are."""
        wanted = tuple(self.channels or getattr(self.model, "channels", ()))
        return () if wanted == ALL else wanted

    def checked(self) -> "Settings":
        """Check what can be checked without an image, and fill in every default."""
        from ..engine.analysis.measure import MEASURE_PARAMETERS
        from ..engine.parameters import check_parameters

        for name in "parameters", "objects", "measurements", "positive":
            is_left_out = (value := getattr(self, name)) is None and name in ("objects", "positive")
            if not isinstance(value, Mapping) and not is_left_out:
                raise TypeError(f"{name} must hold names with their values, not {value!r}")
        for name in "masked", "with_priors", "brain":
            if not isinstance(value := getattr(self, name), bool):
                raise TypeError(f"{name} must be true or false, not {value!r}")
        # A channel's number may stand for its name.
        measurements = {
            name: str(value) if name.endswith("_channel") and isinstance(value, int) else value
            for name, value in self.measurements.items()
        }
        return replace(
            self,
            parameters=self._checked_parameters(),
            channels=_distinct(self.channels, "channels") or getattr(self.model, "channels", ()),
            channel_names=_distinct(self.channel_names, "channel_names", numbers=False),
            objects=None if self.objects is None else _check_objects(self.objects),
            measurements=check_parameters(MEASURE_PARAMETERS, measurements, "measure_objects"),
            positive=None if self.positive is None else _check_positive(self.positive),
        )

    def _checked_parameters(self) -> dict[str, Any]:
        given = dict(self.parameters)
        if self.model is not None:
            own = {}
            if "sensitivity" in given:
                own = self.model.with_sensitivity(given.pop("sensitivity")).parameters
            if others := [name for name in given if name not in GEOMETRY]:
                raise ValueError(f"a model has its own classes and method, so {others[0]} cannot apply")
            checked = check_settings(given)
            return {name: checked[name] for name in GEOMETRY} | own
        if self.brain:
            if (count := given.setdefault("n_clusters", 3)) != 3:
                raise ValueError(f"a brain has three tissues, so the number of classes cannot be {count}")
        elif self.objects is not None and given.get("centers") is None:
            # A third class would take the dim objects, unless one of several is asked for by its number.
            classes = self.objects.get("classes")
            if not isinstance(classes, list | tuple) or not classes:
                given.setdefault("n_clusters", 2)
        return check_settings(given)

    def document(self) -> dict[str, Any]:
        """The content of a settings file. Empty sections are left out."""
        sections = {name: getattr(self, name) for name in _SECTIONS}
        sections["model"] = self.model and self.model.to_dict()
        needed = ("parameters", *["objects"] * (self.objects is not None))
        said = {name: value for name, value in sections.items() if value or name in needed}
        plain: dict[str, Any] = json.loads(as_json(said, indent=None))
        return {"format": FORMAT, "version": VERSION, **plain}


def _distinct(values: Any, name: str, numbers: bool = True) -> tuple[Any, ...]:
    def fits(value: Any) -> bool:
        is_number = isinstance(value, int | np.integer) and not isinstance(value, bool) and value >= 0
        return bool(numbers and is_number) or (isinstance(value, str) and value != "")

    if not isinstance(values, list | tuple) or not all(map(fits, values)):
        raise TypeError(f"{name} must be a list of names{' or numbers' * numbers}, not {values!r}")
    if len(set(values)) < len(values):
        raise ValueError(f"{name} has an entry twice: {list(values)}")
    return tuple(value if isinstance(value, str) else int(value) for value in values)


def _check_objects(objects: Mapping[str, Any]) -> dict[str, Any]:
    from ..engine.analysis.objects import SPLIT_PARAMETERS
    from ..engine.parameters import check_parameters

    options = dict(objects)
    classes = options.pop("classes", None)
    chosen = None if classes is None else list(_distinct(classes, "classes")) or None
    return {"classes": chosen} | check_parameters(SPLIT_PARAMETERS, options, "split_objects")


def _check_positive(positive: Mapping[str, Any]) -> dict[str, Any]:
    from ..engine.parameters import Parameter, check_parameters

    declared = Parameter("column", str, "", ""), Parameter("cut", float, None, "")
    if not (checked := check_parameters(declared, positive, "positive"))["column"]:
        raise ValueError(Message("a cut needs a column", Remedy("positive", example="mean_intensity")))
    return checked


def write_settings(path: PathLike, settings: Settings) -> None:
    """Save the settings of a job, whole or not at all. Those that could not be read again are refused."""
    document = settings.document()
    settings.checked()
    write_json(path, as_json(document))


def read_settings(path: PathLike) -> Settings:
    """Open a settings file of this or an earlier release.

    Raises
    ------
    ValueError
        If the file is not a settings file, comes from a later release, or holds an invalid setting.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "nuclei.json")
    ...     write_settings(path, Settings(channels=["DAPI"], objects={"min_size": 30}))
    ...     settings = read_settings(path)
    >>> settings.channels, settings.checked().parameters["n_clusters"]
    (('DAPI',), 2)
    """
    with errors_about(Path(path).name):
        settings = _from_document(read_json(path, parse_float=_number))
        settings.checked()
    return replace(settings, channels=tuple(settings.channels), channel_names=tuple(settings.channel_names))


def _from_document(document: Any) -> Settings:
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise ValueError(f'it is not a settings file, because it lacks "format": "{FORMAT}"')
    version = document.get("version")
    if isinstance(version, int) and version > VERSION:
        raise ValueError(f"it has settings version {version}; upgrade napari-fcm to open it")
    if version not in range(1, VERSION + 1):
        raise ValueError(f'"version" must be the number {VERSION}, not {version!r}')
    if not isinstance(document.get("parameters"), dict):
        raise ValueError('it has no "parameters" object')
    if misplaced := ", ".join(sorted(set(document) - {"format", "version", "run", *_SECTIONS})):
        raise ValueError(f'{misplaced} must be inside "parameters", "objects" or "measurements"')
    sections = {key: document[key] for key in _SECTIONS if document.get(key) is not None}
    if version == 1:
        sections["parameters"], sections["notes"] = migrate(sections["parameters"])
    if isinstance(sections.get("model"), str):
        raise ValueError("it describes one result of a model: give the batch's settings.json instead")
    if "model" in sections:
        from ..engine import Model

        sections["model"] = Model.from_dict(sections["model"])
    return Settings(**sections)


def save_settings(path: PathLike, parameters: Mapping[str, Any]) -> None:
    """Save keyword arguments of `segment`, such as ``result.parameters`` of a run without strokes.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "settings.json")
    ...     save_settings(path, {"method": "fcm", "n_clusters": 4})
    ...     load_settings(path)
    {'method': 'fcm', 'n_clusters': 4}
    """
    given = dict(parameters)
    model, brain = given.pop("model", None), given.pop("brain", False)
    if given.get("method") in ("strokes", "examples"):
        raise ValueError(
            "these parameters do not include the trained model: save result.model with save_model"
        )
    write_settings(path, Settings(given, model=model, brain=brain))


def load_settings(path: PathLike) -> dict[str, Any]:
    """The keyword arguments of `segment` in a settings file. `read_settings` gives the whole file.

    Raises
    ------
    ValueError
        As `read_settings` does.

    Warns
    -----
    UserWarning
        If a setting of an earlier release was dropped, or the settings are for some channels only.
    """
    settings = read_settings(path)
    notes = list(settings.notes)
    if settings.channels and settings.some_channels:
        notes.append(f"these settings are for channel {', '.join(map(str, settings.channels))} alone")
    for note in notes:
        warnings.warn(f"{Path(path).name}: {note}", stacklevel=2)
    brain = {"brain": True} if settings.brain else {}
    if settings.model is not None:
        return {**settings.parameters, "model": settings.model, **brain}
    if settings.objects is not None:  # The number of classes has another default there.
        return {**settings.checked().parameters, **brain}
    return {**settings.parameters, **brain}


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


def _number(text: str) -> float:
    """JSON has one kind of number, and some programs write every whole one as 2.0."""
    return int(text[:-2]) if text.endswith(".0") else float(text)
