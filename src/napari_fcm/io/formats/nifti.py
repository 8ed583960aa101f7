"""NIfTI-1, NIfTI-2, Analyze and FreeSurfer's MGH, through nibabel. Arrays keep nibabel's order, XYZT.

The file's slope and intercept are applied. A result keeps its source's affine, qform and sform codes, units
and time step. The shear of a tilted gantry is written to the sform only.
"""

from dataclasses import replace
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
from nibabel.freesurfer.mghformat import MGHHeader
from nibabel.openers import ImageOpener
from numpy.lib import recfunctions

from ...engine import units
from ..image import UNKNOWN, Axis, ImageFile, voxel_steps
from ._axes import whole_affine
from ._flat import contiguous_pixels
from ._query import Query
from ._table import analyze_partner, split_name

_UNIT_NAMES = {"m": "meter", "mm": "mm", "µm": "micron", "s": "sec", "ms": "msec", "µs": "usec"}
#: A file that names no unit is in mm, as every MR tool assumes, unless this is its description.
_NO_UNIT = b"napari-fcm: not calibrated"


def list_files(path: Path) -> list[Path]:
    stem, extension = split_name(path)
    if not extension.startswith((".hdr", ".img")):
        return [path]
    placement = path.with_name(f"{stem}.mat")  # Where SPM keeps an Analyze image's orientation.
    return [analyze_partner(path, ".hdr"), *[placement] * placement.exists(), analyze_partner(path, ".img")]


def read(path: Path, query: Query) -> ImageFile:
    file, stored = _load(path), list_files(path)[-1]
    proxy, header = file.dataobj, file.header
    shape, packed = tuple(map(int, proxy.shape)), stored.suffix.lower() in (".gz", ".mgz")
    samples, dtype = ((len(proxy.dtype.names),), proxy.dtype[0]) if proxy.dtype.names else ((), proxy.dtype)
    data = contiguous_pixels(
        query, stored, int(proxy.offset), shape[::-1] + samples, dtype, 0 if packed else None
    )
    data = data.transpose([*range(len(shape))[::-1], *range(len(shape), data.ndim)])
    if (proxy.slope, proxy.inter) != (1, 0) and not samples:
        data = data.astype(
            np.float32 if dtype.itemsize <= 2 else np.result_type(dtype, np.float64), copy=False
        )
        data *= data.dtype.type(proxy.slope)
        data += data.dtype.type(proxy.inter)
    unit, fourth = _units(header)
    letters = f"XYZ{fourth.letter}{'C' if fourth.letter == 'T' else UNKNOWN}"[: len(shape)].ljust(
        len(shape), UNKNOWN
    )
    image = ImageFile.located(data, letters + "S" * len(samples), file.affine, unit, fourth)
    if isinstance(header, MGHHeader):  # It states its steps apart from its directions.
        steps = (
            Axis.of(letter, f"{step:.7g}", unit) for letter, step in zip("XYZ", header["delta"], strict=True)
        )
        image = replace(image, dims=(*steps, *image.dims[3:]))
    elif unit is None and set(voxel_steps(file.affine).values()) == {1}:
        image = image.without_steps()
    return replace(image.without_steps(_axes_without_step(path, header)), header=header)


def _axes_without_step(path: Path, header: Any) -> str:
    """Where the file gives no step, nibabel puts 1 in its header. So this looks at the file's own bytes."""
    files = list_files(path)
    if len(files) > 2 or (isinstance(header, nib.Nifti1Header) and header["sform_code"]):
        return ""  # The steps come from a matrix.
    with ImageOpener(str(files[0])) as file:
        stored = np.frombuffer(file.read(len(header.binaryblock)), np.uint8)
    if isinstance(header, MGHHeader):
        return "" if stored[28:30].any() else "XYZ"  # FreeSurfer's goodRASFlag.
    steps = stored.view(header.structarr.dtype)["pixdim"][0, 1:4]
    return "".join(letter for letter, step in zip("XYZ", steps, strict=True) if step == 0)


def _load(path: Path) -> Any:
    """As `nibabel.load`, which does not find a file whose extension is in mixed case."""
    files = [str(each.absolute()) for each in list_files(path)]
    kinds: list[Any] = [nib.Nifti1Image, nib.Nifti2Image]
    if len(files) > 1:
        kinds = [nib.Nifti1Pair, nib.Nifti2Pair, nib.Spm2AnalyzeImage]
    elif split_name(path)[1] in (".mgz", ".mgh"):
        return nib.MGHImage.from_file_map(nib.MGHImage.make_file_map({"image": files[0]}), mmap=False)
    with ImageOpener(files[0]) as opened:
        start = opened.read(nib.Nifti2Header.sizeof_hdr)
    names = {"header": files[0], "image": files[-1], "mat": str(path.with_name(split_name(path)[0] + ".mat"))}
    for kind in kinds:
        if kind.header_class.may_contain_header(start):
            return kind.from_file_map(kind.make_file_map(names), mmap=False)
    raise ValueError("it has no NIfTI header")


def _units(header: Any) -> tuple[str | None, Axis]:
    """The unit of space, and the fourth axis."""
    if isinstance(header, MGHHeader):
        return "mm", Axis.of("T", header["tr"], "ms")
    if not isinstance(header, nib.Nifti1Header):
        unit = units.symbol(header["vox_units"].item().decode("latin-1").strip(". "))
        return unit if units.is_known(unit) and units.is_length(unit) else "mm", Axis("T")
    code = int(header["xyzt_units"])  # nibabel raises an error for a code that is not standard.
    space, time = (str(nib.nifti1.unit_codes.label.get(code & bits, "unknown")) for bits in (0x07, 0x38))
    if space == "unknown":
        space = "" if header["descrip"] == _NO_UNIT else "mm"
    is_spectrum = time in ("hz", "ppm", "rads")
    return space or None, Axis("C") if is_spectrum else Axis.of("T", header["pixdim"][4], time)


def write(path: Path, image: ImageFile) -> None:
    image = image.ordered("XYZTCSQ")
    data, letters = image.data, image.letters
    is_colour = letters.endswith("S") and data.dtype == np.uint8
    # NIfTI's axes are space, then time, then channels. Tissue maps go fourth, where MR tools look for them.
    has_channels = bool(set(letters[: -1 if is_colour else None]) & set("CS")) and image.kind != "memberships"
    if not "XYZ".startswith(letters):
        data = data[tuple(slice(None) if letter in letters else None for letter in "XYZ")]
    if has_channels and "T" not in letters:
        data = data[:, :, :, None]
    if is_colour:
        colour = np.dtype([(name, "u1") for name in "RGBA"[: data.shape[-1]]])
        data = recfunctions.unstructured_to_structured(np.ascontiguousarray(data), colour)
    elif data.dtype in (bool, np.float16):
        data = data.astype(np.uint8 if data.dtype == bool else np.float32)
    affine, unit = whole_affine(image)
    if units.is_length(unit) and unit not in _UNIT_NAMES:
        affine, unit = np.diag([units.factor(unit, "mm")] * 3 + [1]) @ affine, "mm"
    source = image.header if isinstance(image.header, nib.Nifti1Header) else None
    second = isinstance(source, nib.Nifti2Header) or max(data.shape) > 2**15 - 1
    file = (nib.Nifti2Image if second else nib.Nifti1Image)(data, affine, source, dtype=data.dtype)
    header: Any = file.header
    if source is None:
        file.set_sform(affine, "scanner")
        header.set_qform(_unsheared(affine), "scanner")
    time = next((axis for axis in image.dims if axis.letter == "T"), Axis("T"))
    if units.is_time(time.unit) and time.unit not in _UNIT_NAMES:
        time = Axis("T", (time.step or 0) * units.factor(time.unit, "s"), "s")
    if time.step:
        header["pixdim"][4] = time.step
    if source is None or unit != units.symbol(_units(source)[0]):
        header.set_xyzt_units(
            _UNIT_NAMES.get(unit or ""),
            _UNIT_NAMES.get(time.unit or "") if units.is_time(time.unit) else None,
        )
        header["descrip"] = b"" if unit in _UNIT_NAMES else _NO_UNIT
    # The source's display range, intent and extensions do not apply to these values.
    header["cal_min"] = header["cal_max"] = 0
    header.set_intent("vector" if data.ndim == 5 else "label" if image.kind == "labels" else "none")
    header.extensions.clear()
    file.to_file_map(file.make_file_map({"image": str(path)}))


def _unsheared(affine: np.ndarray) -> np.ndarray:
    """The planes stacked along their normal, as ITK reads a tilted series.

    ITK refuses a sheared sform, and then takes this from the qform. Other programs take the sform.
    """
    turn, triangle = np.linalg.qr(affine[:3, :3])
    steps = np.copysign(np.linalg.norm(affine[:3, :3], axis=0), triangle.diagonal())
    return nib.affines.from_matvec(turn * steps, affine[:3, 3])
