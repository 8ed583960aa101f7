"""`Examples`: the objects that were outlined on an image. `Traits` and `Network`: what a model keeps."""

import base64
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from ._arrays.inputs import check_array, is_lazy
from ._documents import entry, numbers
from .strokes import Strokes
from .types import ArrayLike
from .unet import Layers, layer_shapes

#: What is measured on each example, and compared with each object that might be found.
TRAITS = ("radius", "thickness", "elongation", "fill", "inside", "core", "edge", "contrast", "texture")
#: In how many ways objects are proposed.
WAYS = 12


class Examples(Strokes):
    """Outlined objects as runs, which stay small however large the image is.

    The runs hold each marked number plus 1.

    Examples
    --------
    >>> Examples.of([[-1, 0, 300], [-1, 0, 7]]).to_array().tolist()
    [[-1, 0, 300], [-1, 0, 7]]
    """

    largest: ClassVar[int] = 2**62

    @classmethod
    def of(cls, painted: ArrayLike, source: str = "") -> Self:
        """From an array in which -1 is not marked, 0 is background, and each higher number is an object."""
        if isinstance(painted, Examples):
            return super().of(painted, source)
        if isinstance(painted, Strokes):
            raise TypeError("objects must be arrays or Examples, not Strokes")
        marked = check_array(painted, "objects")
        if is_lazy(marked):
            import dask.array

            marked = dask.array.asarray(marked)
        if not (lowest := marked.min()) >= -1:
            raise ValueError(
                f"objects must hold -1 (not marked), 0 (background) or an object's number, not {lowest + 0}"
            )
        if marked.dtype.kind == "f" and (marked % 1 != 0).any():
            raise ValueError("objects must hold whole numbers")
        if marked.dtype.kind == "u" and marked.max() == (top := np.iinfo(marked.dtype).max):
            raise ValueError(
                f"objects is unsigned and holds {top}, which may have been -1 (not marked): "
                "give it a signed type"
            )
        return super().of(marked + (np.int32(1) if marked.dtype != np.uint64 else 1), source)

    def to_array(self) -> np.ndarray:
        """The marked array, as int32 where that holds its numbers."""
        marked = np.full(self.shape, -1, np.int32 if self.runs[:, 2].max(initial=0) < 2**31 else np.int64)
        marked[tuple(self.index)] = self.values.astype(marked.dtype) - 1
        return marked


@dataclass(frozen=True, eq=False)
class Traits:
    """What the examples have in common.

    Attributes
    ----------
    middle, spread : ndarray
        The median of each of `TRAITS`, and how widely the examples differ from it. Lengths are logarithms.
    colour : ndarray
        For each channel, by how much the objects are brighter than the background, in the model's units.
    merits : ndarray
        For each way of splitting, how well it found the examples, from 0 to 1.
    trust : float
        The share of the networks in an object's rating. The rest is the vote of those ways.
    """

    middle: np.ndarray
    spread: np.ndarray
    colour: np.ndarray
    merits: np.ndarray
    trust: float

    def length(self, name: str) -> float:
        """The typical ``"radius"`` or ``"thickness"``, in the pixels of the examples."""
        return float(np.exp(self.middle[TRAITS.index(name)]))

    def to_dict(self) -> dict[str, Any]:
        return {name: np.asarray(part).tolist() for name, part in vars(self).items()}

    @classmethod
    def from_dict(cls, document: Any, channels: int) -> "Traits":
        traits = cls(
            numbers(document, "middle", (len(TRAITS),), above=-20),
            numbers(document, "spread", (len(TRAITS),), above=0),
            numbers(document, "colour", (channels,), above=-1e9),
            numbers(document, "merits", (WAYS,), above=-1e-9),
            entry(document, "trust", float),
        )
        if (
            traits.middle.max() > 20
            or traits.merits.max() > 1
            or traits.colour.max() > 1e9
            or not 0 <= traits.trust <= 1
        ):
            raise ValueError("its 'traits' hold a value that is out of range")
        return traits


@dataclass(frozen=True, eq=False)
class Network:
    """The U-Net that was tuned on the examples.

    Attributes
    ----------
    layers : dict of ndarray
    pixel_size : float
        Of its pixels, in those of the examples.
    contrast : float
        The standard deviation of the marked pixels, in the model's units.
    """

    layers: Layers
    pixel_size: float
    contrast: float

    def to_dict(self) -> dict[str, Any]:
        """Each layer is little-endian float16 in base64, which is an eighth as long as its numbers."""
        layers = {
            name: base64.b64encode(each.astype("<f2").tobytes()).decode()
            for name, each in self.layers.items()
        }
        return vars(self) | {"layers": layers}

    @classmethod
    def from_dict(cls, document: Any, channels: int) -> "Network":
        stored, layers = entry(document, "layers", dict), {}
        for name, shape in layer_shapes(channels + (channels > 1)).items():
            values = np.frombuffer(base64.b64decode(entry(stored, name, str), validate=True), "<f2")
            layers[name] = values.reshape(shape).astype(np.float32)
        size, contrast = entry(document, "pixel_size", float), entry(document, "contrast", float)
        if not (
            0.5 < size < 1e6 and 1e-9 < contrast < 1e6 and all(abs(m).max() < 100 for m in layers.values())
        ):
            raise ValueError("its 'network' holds a value that is out of range")
        return cls(layers, size, contrast)
