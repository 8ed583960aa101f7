"""The table of formats, and how a file's format is recognised."""

import gzip
import importlib
import os
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

from ..atomic import PathLike


class Format(NamedTuple):
    """`result` is the extension of an image's results, and `extra` the one that installs its library."""

    name: str
    module: str
    result: str = ".tif"
    writable: bool = False
    extra: str = ""


def _each(extensions: str, kind: Format) -> dict[str, Format]:
    return dict.fromkeys(extensions.split(), kind)


# Where one extension ends with another, the longer one must come first.
FORMATS = {
    **_each(".ome.tif .ome.tiff .tif .tiff .btf", Format("TIFF", "tiff", writable=True)),
    **_each(".tf8 .lsm .stk .svs .ndpi .scn .qptiff", Format("TIFF", "tiff")),
    ".png": Format("PNG", "pictures", writable=True),
    **_each(".jpg .jpeg", Format("JPEG", "pictures")),
    ".bmp": Format("BMP", "pictures"),
    **_each(".nii.gz .nii", Format("NIfTI", "nifti", ".nii.gz", writable=True)),
    **_each(".hdr.gz .hdr .img.gz .img", Format("Analyze", "nifti", ".nii.gz")),
    **_each(".mgz .mgh", Format("MGH", "nifti", ".nii.gz")),
    ".nrrd": Format("NRRD", "nrrd", ".nii.gz", writable=True),
    ".nhdr": Format("NRRD", "nrrd", ".nii.gz"),
    **_each(".mha .mhd", Format("MetaImage", "metaimage", ".nii.gz", extra="itk")),
    **_each(".dcm .dicom .ima", Format("DICOM", "dicom", ".nii.gz")),
    ".ome.zarr": Format("OME-Zarr", "zarr", ".ome.zarr", writable=True),
    ".zarr": Format("Zarr", "zarr", ".zarr", writable=True),
    ".czi": Format("CZI", "czi", extra="microscopy"),
    ".nd2": Format("ND2", "nd2", extra="microscopy"),
    ".lif": Format("LIF", "lif", extra="microscopy"),
    **_each(".oib .oif", Format("OIB", "oib", extra="microscopy")),
    ".ims": Format("Imaris", "imaris", extra="microscopy"),
    **_each(".mrc.gz .mrc .mrcs .map.gz .map .rec .st .ali", Format("MRC", "mrc", extra="microscopy")),
}
_ANALYZE_SIZES = [size.to_bytes(4, order) for size in (348, 540) for order in ("little", "big")]


def split_name(path: PathLike) -> tuple[str, str]:
    """A file's stem, and its image extension in lower case, which is empty if it has none."""
    name = Path(path).name
    extension = next((known for known in FORMATS if name.lower().endswith(known)), "")
    return name[: len(name) - len(extension)], extension


def identify(path: Path) -> str:
    """The key in `FORMATS` of an existing path, or "".

    The content is checked for zarr, for DICOM, and for extensions that other kinds of file also use.
    """
    extension = split_name(path)[1]
    if path.is_dir():
        if extension.endswith(".zarr"):
            return extension
        return ".zarr" if is_zarr(path) else ""
    if not path.is_file():
        return extension
    if extension in (".map", ".map.gz", ".rec", ".st", ".ali"):
        return extension if _start(path, 211)[208:] == b"MAP" else ""
    if extension.startswith((".hdr", ".img")):
        header = analyze_partner(path, ".hdr")
        if header.is_file() and _start(header, 4) in _ANALYZE_SIZES:
            return extension
    elif extension or path.name.upper() == "DICOMDIR":
        return extension
    start = _start(path, 132)
    # Old scanners and some anonymisers leave out the preamble, and start with a tag of group 2 or 8.
    bare = start[:2] in (b"\2\0", b"\x08\0") and start[3:4] == b"\0" and not path.suffix[1:].isalpha()
    return ".dcm" if start[128:] == b"DICM" or bare else ""


def is_zarr(folder: Path) -> bool:
    # `exists` would raise an error in a folder that may not be read.
    return any(os.path.lexists(folder / name) for name in ("zarr.json", ".zgroup", ".zarray"))


def _start(path: Path, n_bytes: int) -> bytes:
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            return file.read(n_bytes)
    except (gzip.BadGzipFile, EOFError):
        return b""


def analyze_partner(path: Path, extension: str) -> Path:
    """The `.hdr` or the `.img` of an Analyze pair. Either may be compressed, and in capitals."""
    stem, own = split_name(path)
    if own.startswith(extension):
        return path
    names = [stem + case(extension) + gz for case in (str.lower, str.upper) for gz in ("", ".gz", ".GZ")]
    return next((file for name in names if (file := path.with_name(name)).exists()), path.with_name(names[0]))


def is_dicom(extension: str) -> bool:
    return bool(extension) and FORMATS[extension].module == "dicom"


def module_of(extension: str) -> ModuleType:
    kind = FORMATS[extension]
    try:
        return importlib.import_module(f".{kind.module}", __package__)
    except ImportError as error:
        if not kind.extra:
            raise
        raise ImportError(
            f"{kind.name} files need {error.name}: run `pip install {error.name}`, "
            f"or install napari-fcm with its `{kind.extra}` extra"
        ) from error
