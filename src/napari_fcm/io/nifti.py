"""NIfTI-1 and NIfTI-2, through nibabel. Arrays keep nibabel's order, XYZT."""

import math
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
from nibabel.openers import ImageOpener
from numpy.lib import recfunctions

from . import lazy, units
from .image import UNKNOWN, Axis, ImageFile, voxel_steps

_UNIT_NAMES = {"m": "meter", "mm": "mm", "µm": "micron", "s": "sec", "ms": "msec", "µs": "usec"}


def read(path: Path) -> ImageFile:
    file = _load(path)
    proxy, header = file.dataobj, file.header
    scaled = (proxy.slope, proxy.inter) != (1, 0)
    if not lazy.fits(math.prod(proxy.shape) * (4 if scaled else proxy.dtype.itemsize)):
        data = lazy.as_dask(_Planes(proxy, scaled), proxy.shape[:2] + (1,) * (proxy.ndim - 2))
    else:
        data = np.asarray(proxy, np.float32 if scaled and proxy.dtype.itemsize <= 2 else None)
    letters = "XYZTC"[: data.ndim].ljust(data.ndim, UNKNOWN)
    if data.dtype.names:
        data, letters = recfunctions.structured_to_unstructured(data), letters + "S"
    space, time = header.get_xyzt_units()
    space = "mm" if space == "unknown" else space  # As every MR tool assumes.
    steps = {letter: (step, space) for letter, step in voxel_steps(file.affine).items()}
    steps["T"] = header["pixdim"][4], time
    dims = tuple(Axis.of(letter, *steps.get(letter, ())) for letter in letters)
    return ImageFile(data, dims, file.affine, header)


def _load(path: Path) -> Any:
    """As `nibabel.load`, which does not find a file whose extension is in mixed case."""
    with ImageOpener(str(path)) as opened:
        start = opened.read(nib.Nifti2Header.sizeof_hdr)
    for kind in nib.Nifti1Image, nib.Nifti2Image:
        if kind.header_class.may_contain_header(start):
            return kind.from_file_map(kind.make_file_map({"image": str(path.absolute())}), mmap=False)
    raise ValueError("it has no NIfTI header")


class _Planes:
    """A file's voxels, with the type that they have after scaling."""

    def __init__(self, proxy: Any, scaled: bool) -> None:
        self.proxy, self.shape, self.ndim = proxy, proxy.shape, proxy.ndim
        self.dtype = np.result_type(proxy.dtype, np.float32) if scaled else proxy.dtype

    def __getitem__(self, index: Any) -> np.ndarray:
        return np.asarray(self.proxy[index], self.dtype)


def geometry(image: ImageFile) -> tuple[np.ndarray, str | None]:
    """An image's affine and its unit. One from a format with no orientation is made from the calibration."""
    dims = {axis.letter: axis for axis in image.dims}
    unit = next((dims[letter].unit for letter in "XYZ" if letter in dims), None)
    if image.affine is not None:
        return image.affine, unit
    target = "mm" if units.is_known(unit) and unit not in _UNIT_NAMES else unit
    affine = np.eye(4)
    for index, letter in enumerate("XYZ"):
        if axis := dims.get(letter):
            affine[index, [index, 3]] = np.multiply(
                [axis.step or 1, axis.origin], units.factor(axis.unit, target)
            )
    return affine, target


def write(path: Path, image: ImageFile) -> None:
    image = image.ordered("XYZTCSQ")
    data, letters = image.data, image.letters
    if set(letters) - set("XYZ"):  # NIfTI's first three axes are always spatial.
        data = data[tuple(slice(None) if letter in letters else None for letter in "XYZ")]
    if letters.endswith("S") and data.dtype == np.uint8:
        colour = np.dtype([(name, "u1") for name in "RGBA"[: data.shape[-1]]])
        data = recfunctions.unstructured_to_structured(np.ascontiguousarray(data), colour)
    elif data.dtype in (bool, np.float16):
        data = data.astype(np.uint8 if data.dtype == bool else np.float32)
    affine, unit = geometry(image)
    source = image.header if isinstance(image.header, nib.Nifti1Header) else None
    second = isinstance(source, nib.Nifti2Header) or max(data.shape) > 2**15 - 1
    file = (nib.Nifti2Image if second else nib.Nifti1Image)(data, affine, source, dtype=data.dtype)
    header: Any = file.header
    if source is None:
        file.set_sform(affine, "scanner")
        # A qform cannot hold shear, and one that disagreed with the sform would put some viewers off.
        sheared = not np.allclose(np.linalg.norm(affine[:3, :3], axis=0), [*voxel_steps(affine).values()])
        file.set_qform(affine, "unknown" if sheared else "scanner")
    time = next((axis for axis in image.dims if axis.letter == "T"), Axis("T"))
    if time.step:
        header["pixdim"][4] = time.step * (1 if time.unit in _UNIT_NAMES else units.factor(time.unit, "s"))
    if source is None or (unit or "mm") != (units.symbol(source.get_xyzt_units()[0]) or "mm"):
        header.set_xyzt_units(_UNIT_NAMES.get(unit or ""), time.unit and _UNIT_NAMES.get(time.unit, "sec"))
    # What described the source's values does not describe these.
    header["cal_min"] = header["cal_max"] = 0
    header.set_intent("none")
    header.extensions.clear()
    file.to_file_map(file.make_file_map({"image": str(path)}))
