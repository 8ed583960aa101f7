"""How a file's pixels are oriented: the orientation tag of TIFF and EXIF, and the axis order of MRC."""

from dataclasses import dataclass, replace

from ..image import ImageFile

# Tag: (whether the stored rows run backwards, whether the columns do, whether the two then change places).
_ORIENTATIONS = {
    2: (False, True, False),
    3: (True, True, False),
    4: (True, False, False),
    5: (False, False, True),
    6: (True, False, True),
    7: (True, True, True),
    8: (False, True, True),
}


@dataclass(frozen=True)
class Orientation:
    """How a picture was turned upright."""

    tag: int

    @classmethod
    def of(cls, tag: object) -> "Orientation | None":
        return cls(int(tag)) if isinstance(tag, int) and tag in _ORIENTATIONS else None

    def applied(self, image: ImageFile) -> ImageFile:
        *backwards, swap = _ORIENTATIONS[self.tag]
        y, x = image.letters.index("Y"), image.letters.index("X")
        index = [slice(None)] * image.data.ndim
        index[y], index[x] = (slice(None, None, -1 if each else 1) for each in backwards)
        arrays = [array[tuple(index)] for array in (image.data, *image.levels)]
        dims = list(image.dims)
        if swap:
            arrays = [array.swapaxes(y, x) for array in arrays]
            dims[y], dims[x] = replace(dims[x], letter="Y"), replace(dims[y], letter="X")
        return replace(image, data=arrays[0], levels=tuple(arrays[1:]), dims=tuple(dims))

    def undone(self, image: ImageFile) -> ImageFile:
        """Each orientation is its own inverse, except the two rotations by 90°, which undo each other."""
        return Orientation({6: 8, 8: 6}.get(self.tag, self.tag)).applied(image)


@dataclass(frozen=True)
class MrcAxes:
    """The axes of the unit cell along an MRC file's planes, rows and columns, such as ``"zyx"``."""

    names: str
