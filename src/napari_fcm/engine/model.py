"""`Model`: the classes that carry over from one image to the next."""

import copy
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ._documents import entry, numbers
from .deep.classifier import DeepClassifier
from .image import Image
from .learning.matching import Reference
from .methods import get_method
from .outlines import Examples, Network, Traits
from .parameters import MAX_CLUSTERS, TAUGHT_SENSITIVITY, check_parameters
from .strokes import LARGEST_NUMBER, Strokes

if TYPE_CHECKING:
    from .learning.classifier import Classifier

Names = Sequence[str] | Mapping[int, str] | None

FORMAT, VERSION = "napari-fcm model", 2
STROKES, EXAMPLES = "strokes", "examples"  # The methods of a painted model, and of one from outlined objects.
CHANNEL_NAMES, COLOURS = "channel_names", "colours"  # Entries of `Model.described`.
# A model's features are computed at their physical size on pixels from this much finer to this much coarser.
FINEST, COARSEST = 0.25, 2.0
_SAME_SIZE = 0.02  # Pixel sizes that differ by less are one, rounded differently.


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """What `fit` returns and ``segment(model=)`` takes. It is plain data, and can be pickled.

    Attributes
    ----------
    method : str
        ``"strokes"``, ``"examples"``, or a key of `METHODS`.
    classes : tuple of int
        The numbers that labels hold, rising: the painted ones, or else 1..c.
    names : tuple of str
        One for each of `classes`.
    parameters : dict
        The method's own. A model from strokes or examples has only ``sensitivity``.
    spacing : tuple of float or None
        Along Z, Y and X, of the first image that it was fitted on. It is in µm if that image had a unit.
    ndim : int
        2 if that image was a plane, and 3 if it was a volume.
    channels : tuple of str or int
        Which channels of a file it was fitted on, where a batch or the viewer picked some.
    channel_names : tuple of str
        The names by which it finds its channels in another image, if they had names.
    strokes : tuple of Strokes or None
        What was painted on each image.
    examples : tuple of Examples or None
        The objects that were outlined on each image.
    warnings : tuple of str
        The warnings that the fit gave.
    deep : DeepClassifier or None
        What deep features add, if it has them. Its ``blend`` is the share that the strokes gave them.
    """

    method: str
    classes: tuple[int, ...]
    names: tuple[str, ...]
    centers: np.ndarray  # (c, C), in the model's units.
    reference: Reference  # Which leads from an image's units to those.
    parameters: dict[str, Any] = field(default_factory=dict)
    spacing: tuple[float, ...] | None = None
    pixel_size: float | None = None  # What the features' scales are counted in.
    ndim: int = 2
    channels: tuple[str | int, ...] = ()
    strokes: tuple[Strokes | None, ...] = ()
    warnings: tuple[str, ...] = ()
    classifier: "Classifier | None" = None
    described: dict[str, Any] = field(default_factory=dict)  # What else the method carries over.
    deep: DeepClassifier | None = None
    examples: tuple[Examples | None, ...] = ()
    pixels: "Model | None" = None  # In a model from examples: the model of their rims, cores and background.
    traits: Traits | None = None
    network: Network | None = None

    @property
    def n_clusters(self) -> int:
        return len(self.classes)

    @property
    def n_channels(self) -> int:
        return int(self.centers.shape[1])

    @property
    def channel_names(self) -> tuple[str, ...]:
        """The names of the channels that it was fitted on, if they had any."""
        picked = [channel for channel in self.channels if isinstance(channel, str)]
        return tuple(self.described.get(CHANNEL_NAMES, picked if len(picked) == self.n_channels else ()))

    @property
    def is_grey(self) -> bool:
        """Whether it was fitted on grey images. Release 0.2 gave three channels to grey saved as RGB."""
        return self.n_channels == 1 or (
            self.n_channels == 3 and np.allclose(self.centers.T, self.centers[:, 0])
        )

    @property
    def calibration(self) -> "Calibration":
        return Calibration(self.ndim, self.spacing, self.pixel_size)

    def named(self, names: Names) -> "Model":
        """A copy with other `names`: a list in the order of `classes`, or a mapping from their numbers."""
        return replace(self, names=class_names(names, self.classes, self.names))

    def with_sensitivity(self, sensitivity: float) -> "Model":
        """A copy with another `sensitivity`, from -1 to 1. Only a taught model takes one."""
        if self.method not in (STROKES, EXAMPLES):
            raise ValueError("only a model from strokes takes a sensitivity: give it when this one is fitted")
        return replace(self, parameters={"sensitivity": TAUGHT_SENSITIVITY.check(sensitivity)})

    @property
    def colours(self) -> dict[int, str]:
        """The colours that some classes were given in the viewer, as ``"#rrggbb"``, by their numbers."""
        return {
            k: colour
            for k, colour in zip(self.classes, self.described.get(COLOURS, ()), strict=False)
            if colour
        }

    def with_colours(self, colours: Mapping[int, str]) -> "Model":
        """A copy with other `colours`."""
        listed = _checked_colours([colours.get(number) for number in self.classes])
        described = {key: value for key, value in self.described.items() if key != COLOURS}
        return replace(self, described=described | ({COLOURS: listed} if any(listed) else {}))

    def with_channel_names(self, names: Sequence[str]) -> "Model":
        """A copy that finds its channels by these names or, if there are none, by their positions."""
        described = {key: value for key, value in self.described.items() if key != CHANNEL_NAMES}
        return replace(self, described=described | ({CHANNEL_NAMES: list(names)} if names else {}))

    def to_dict(self) -> dict[str, Any]:
        """The model as numbers, text, lists and dicts, as JSON holds them."""
        classifier = self.classifier and {name: part.tolist() for name, part in vars(self.classifier).items()}
        return {
            "format": FORMAT,
            "version": VERSION,
            "method": self.method,
            "classes": list(self.classes),
            "names": list(self.names),
            "channels": list(self.channels),
            "ndim": self.ndim,
            "spacing": self.spacing and list(self.spacing),
            "pixel_size": self.pixel_size,
            "parameters": dict(self.parameters),
            "warnings": list(self.warnings),
            "centers": self.centers.tolist(),
            "described": copy.deepcopy(self.described),
            "reference": self.reference.to_dict(),
            "classifier": classifier,
            **({"deep": self.deep.to_dict()} if self.deep and not self.pixels else {}),
            "strokes": [strokes and strokes.to_dict() for strokes in self.strokes],
            **self._objects_to_dict(),
        }

    def _objects_to_dict(self) -> dict[str, Any]:
        if not (self.pixels and self.traits and self.network):
            return {}
        examples = [each and each.to_dict() for each in self.examples]
        parts = {"pixels": self.pixels.to_dict(), "traits": self.traits.to_dict()}
        return {"examples": examples, **parts, "network": self.network.to_dict()}

    @classmethod
    def from_dict(cls, document: Any) -> "Model":
        """The inverse of `to_dict`. Raises ValueError, with the cause, for anything else."""
        if not isinstance(document, dict) or document.get("format") != FORMAT:
            raise ValueError("this is not a napari-fcm model")
        if document.get("version") == 1:
            document = _from_version_1(document)
        if document.get("version") != VERSION:
            raise ValueError(
                f"the model has format version {document.get('version')!r}, and this release reads versions "
                f"1 to {VERSION}: upgrade napari-fcm"
            )
        try:
            return _read(document)
        except (TypeError, ValueError, OverflowError) as error:
            raise ValueError(f"the model is damaged: {error}") from None

    def __repr__(self) -> str:
        return f"Model(method={self.method!r}, classes={dict(zip(self.classes, self.names, strict=True))})"


def class_names(names: Names, classes: Sequence[int], defaults: Sequence[str] = ()) -> tuple[str, ...]:
    """One name for each class. A mapping may leave some out, and may name classes that were never painted."""
    fallback = dict(zip(classes, defaults or [f"class {number}" for number in classes], strict=True))
    if isinstance(names, str):
        raise TypeError(f"names must be a list with one name for each class, not {names!r}")
    if names is not None and not isinstance(names, Mapping):
        if len(names := list(names)) != len(classes):
            raise ValueError(f"names has {len(names)} entries, but the classes are {list(classes)}")
        names = dict(zip(classes, names, strict=True))
    if odd := [key for key in names or () if not isinstance(key, int | np.integer)]:
        raise TypeError(f"the keys of names must be class numbers, not {odd[0]!r}")
    found = tuple((names or {}).get(number, fallback[number]) for number in classes)
    if not all(isinstance(name, str) and name.strip() for name in found):
        raise ValueError(f"each class's name must be text that is not empty, not {list(found)}")
    if len(set(found)) < len(found):
        raise ValueError(f"the classes' names must all differ, not {list(found)}")
    return tuple(map(str, found))


def _checked_colours(colours: list[Any]) -> list[Any]:
    if odd := [k for k in colours if k is not None and not re.fullmatch("#[0-9a-fA-F]{6}", str(k))]:
        raise ValueError(f"a class's colour must be like '#a0560f', not {odd[0]!r}")
    return colours


class Calibration(NamedTuple):
    """An image's number of dimensions, and its spacing and pixel size if it is calibrated."""

    ndim: int
    spacing: tuple[float, ...] | None = None
    pixel_size: float | None = None

    @classmethod
    def of(cls, image: Image) -> "Calibration":
        geometry = image.geometry
        ndim = max(2, sum(length > 1 for length in geometry.shape))
        if (spacing := image.model_spacing) is None:
            return cls(ndim)
        geometry = replace(geometry, spacing=image.layout.volume_spacing(spacing))
        sizes = [size / step for size, step in zip(geometry.spacing, geometry.steps, strict=True)]
        return cls(ndim, geometry.spacing, max(sizes) or 1.0)


def feature_steps(image: Image, painted: Calibration) -> tuple[float, ...]:
    """An image's steps in the pixels of the `painted` one."""
    ndim, spacing, pixel_size = painted
    own_ndim, _, own_size = Calibration.of(image)
    if own_ndim != ndim:
        hint = "; to label it plane by plane, call its Z axis T in axes" * (ndim == 2)
        raise ValueError(f"the strokes were painted on a {ndim}-D image, but this one is {own_ndim}-D{hint}")
    if spacing is None or pixel_size is None:
        return image.geometry.steps
    if own_size is None:  # Taken to be acquired like the painted image.
        return replace(image.geometry, spacing=spacing).steps
    ratio = own_size / pixel_size
    if not FINEST * (1 - _SAME_SIZE) <= ratio <= COARSEST * (1 + _SAME_SIZE):
        raise ValueError(
            f"the strokes were painted on pixels of size {pixel_size:g}, but this image's are {own_size:g}; "
            f"a model adapts to between {FINEST:g} and {COARSEST:g} times its own. Check spacing and its unit"
        )
    ratio = 1.0 if math.isclose(ratio, 1, rel_tol=_SAME_SIZE) else ratio
    return tuple(step * ratio for step in image.geometry.steps)


def _from_version_1(document: dict[str, Any]) -> dict[str, Any]:
    """Such a model labels as it did when it was saved: without variants or the neighbours' votes."""
    added: dict[str, dict[str, Any]] = {"reference": {"variants": None}, "classifier": {"voting": [0.0]}}
    migrated = {key: document[key] | new for key, new in added.items() if isinstance(document.get(key), dict)}
    return document | migrated | {"version": 2}


def _read(document: dict[str, Any]) -> Model:
    method, classes = (
        entry(document, "method", str),
        numbers(document, "classes", (None,), whole=True, above=0),
    )
    if len(classes) > MAX_CLUSTERS or classes[-1] > LARGEST_NUMBER or np.any(np.diff(classes) <= 0):
        raise ValueError(f"its classes must be at most {MAX_CLUSTERS} rising numbers up to {LARGEST_NUMBER}")
    centers, ndim = numbers(document, "centers", (len(classes), None)), entry(document, "ndim", int)
    if ndim not in (2, 3):
        raise ValueError(f"its 'ndim' must be 2 or 3, not {ndim}")
    spacing = pixel_size = None
    if entry(document, "spacing", list, optional=True) is not None:
        spacing = tuple(numbers(document, "spacing", (3,), above=0).tolist())
        pixel_size = float(
            numbers({"pixel_size": [document.get("pixel_size")]}, "pixel_size", (1,), above=0)[0]
        )
    channels, warnings = entry(document, "channels", list), entry(document, "warnings", list)
    if not all(type(each) in (str, int) for each in channels) or not all(
        type(each) is str for each in warnings
    ):
        raise ValueError("its 'channels' must be names or numbers, and its 'warnings' text")
    declared = (TAUGHT_SENSITIVITY,) if method in (STROKES, EXAMPLES) else get_method(method).parameters
    classifier = deep = None
    if method == STROKES:
        from .features.bank import Bank
        from .learning.classifier import Classifier

        count = centers.shape[1] * len(Bank((math.inf, 1.0, 1.0) if ndim == 2 else (1.0,) * 3).features)
        classifier = Classifier.from_dict(entry(document, "classifier", dict), count, len(classes))
        if document.get("deep") is not None:
            deep = DeepClassifier.from_dict(document["deep"], classifier.coefficients.shape, centers.shape[1])
    described = copy.deepcopy(entry(document, "described", dict))
    if COLOURS in described:
        _checked_colours(entry(described, COLOURS, list))
    if CHANNEL_NAMES in described:
        names = entry(described, CHANNEL_NAMES, list)
        if (
            not all(type(name) is str for name in names)
            or not len(set(names)) == len(names) == centers.shape[1]
        ):
            raise ValueError("its 'channel_names' must be a different name for each channel")
    model = Model(
        method,
        tuple(classes.tolist()),
        class_names(entry(document, "names", list), classes.tolist()),
        centers,
        Reference.from_dict(entry(document, "reference", dict), centers.shape[1]),
        check_parameters(declared, entry(document, "parameters", dict), f"method {method!r}"),
        spacing,
        pixel_size,
        ndim,
        tuple(channels),
        tuple(None if each is None else Strokes.from_dict(each) for each in entry(document, "strokes", list)),
        tuple(warnings),
        classifier,
        described,
        deep=deep,
    )
    return _with_objects(model, document) if method == EXAMPLES else model


def _with_objects(model: Model, document: dict[str, Any]) -> Model:
    if entry(entry(document, "pixels", dict), "method", str) != STROKES:
        raise ValueError("its 'pixels' must be a model from strokes")
    pixels = _read(document["pixels"])
    if model.classes != (1, 2) or (pixels.n_channels, pixels.ndim) != (model.n_channels, model.ndim):
        raise ValueError("its 'pixels' belong to another model")
    examples = [
        None if each is None else Examples.from_dict(each) for each in entry(document, "examples", list)
    ]
    traits = Traits.from_dict(entry(document, "traits", dict), model.n_channels)
    network = Network.from_dict(entry(document, "network", dict), model.n_channels)
    return replace(
        model, examples=tuple(examples), pixels=pixels, traits=traits, network=network, deep=pixels.deep
    )
