"""Takes a DICOM file apart into planes, each with its place and its time."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pydicom
from pydicom.valuerep import DA, DT, TM

from ...quiet import quietly
from .pixels import KEYWORDS, Encoding

# The functional groups of an enhanced file that hold what a plain file has at its top level.
_GROUPS = (
    "PixelMeasuresSequence",
    "PlanePositionSequence",
    "PlaneOrientationSequence",
    "FrameContentSequence",
    "PixelValueTransformationSequence",
    "MREchoSequence",
    "MRModifierSequence",
    "MRTimingAndRelatedParametersSequence",
    "MRImageFrameTypeSequence",
    "CTImageFrameTypeSequence",
    "PETFrameTypeSequence",
    "ParametricMapFrameTypeSequence",
    "UnassignedSharedConvertedAttributesSequence",
    "UnassignedPerFrameConvertedAttributesSequence",
    "CardiacSynchronizationSequence",
)
_PARTS = {
    "P": "phase",
    "PHASE": "phase",
    "R": "real",
    "REAL": "real",
    "I": "imaginary",
    "IMAGINARY": "imaginary",
}
_WEIGHTINGS = {"TE": ["EchoTime"], "TI": ["InversionTimes", "InversionTime"], "flip": ["FlipAngle"]}
_DIXON = {
    **dict.fromkeys(("W", "WATER"), "water"),
    **dict.fromkeys(("F", "FAT"), "fat"),
    **dict.fromkeys(("IP", "IN_PHASE"), "in phase"),
    **dict.fromkeys(("OP", "OPP_PHASE", "OUT_PHASE", "OUT_OF_PHASE"), "opposed phase"),
}


class DamagedError(ValueError):
    """A file that cannot be read. `series` is the UID in what is left of it."""

    def __init__(self, path: Path, cause: Exception, series: str) -> None:
        text = " ".join(str(cause).split()).removeprefix("the file is truncated or damaged: ")
        super().__init__(f"{path.name} is truncated or damaged ({text or type(cause).__name__})")
        self.series = series


class Part(NamedTuple):
    """A file's place in a concatenation, which is one enhanced image stored in several files."""

    uid: str
    number: int
    total: int | None


@dataclass(frozen=True, eq=False)
class Slice:
    """One plane of a file. Vectors are in the patient's LPS space, in mm.

    Attributes
    ----------
    frame, tile : int, tuple of slice
        Where it is in its file's pixels.
    kind : tuple
        What the planes of one volume share, besides `series` and `directions`: first the series' number and
        the names of its echo, part and stack.
    directions : (2, 3) ndarray
        Of rising columns, and of rising rows.
    steps : (float, float), optional
        Between columns, and between rows.
    position : ndarray, optional
        Of its first pixel.
    depth : float, optional
        Its place along the normal, by what is left where positions were removed.
    contrast : tuple of str
        The names of its echo time, inversion time, flip angle, and Dixon part or image type.
    order : tuple
        Sorts the planes of one position in time.
    times : (float, float)
        In seconds by the clock, and since a trigger. NaN if not known.
    number : int
        Its file's instance number.
    part : Part, optional
    """

    pixels: Encoding
    frame: int
    tile: tuple[slice, slice]
    slope: float
    intercept: float
    series: str
    instance: str
    kind: tuple[Any, ...]
    directions: np.ndarray
    steps: tuple[float, float] | None
    thickness: float | None
    position: np.ndarray | None
    depth: float | None
    contrast: tuple[str, ...]
    order: tuple[Any, ...]
    times: tuple[float, float]
    number: int
    part: Part | None

    @property
    def shape(self) -> tuple[int, ...]:
        return (*(part.stop - part.start for part in self.tile), *self.pixels.samples)

    @property
    def normal(self) -> np.ndarray:
        return np.cross(*self.directions)


class _Fields:
    """The first value that several datasets have for a keyword. Empty values count as none."""

    def __init__(self, *datasets: Any) -> None:
        self.datasets = datasets

    def __call__(self, *keywords: str, default: Any = None) -> Any:
        for keyword in keywords:
            tag = pydicom.datadict.keyword_dict[keyword]
            for dataset in self.datasets:
                if tag in dataset._dict and (value := dataset[tag].value) is not None and value != "":
                    return value
        return default

    def numbers(self, count: int, *keywords: str) -> np.ndarray | None:
        found = np.array(self(*keywords, default=[]), float, ndmin=1)
        return found if len(found) == count and np.isfinite(found).all() else None


def planes_of(path: Path) -> list[Slice]:
    """A file's planes. One that is no image, such as an index or a report, has none."""
    dataset = pydicom.Dataset()
    try:
        with quietly():  # About values that bend the standard, as most files have.
            dataset = pydicom.dcmread(path, defer_size=1024, force=True)
            if _is_other(dataset):
                return []
            pixels = Encoding.of(path, dataset)
            return list(_planes(dataset, pixels))
    except (PermissionError, MemoryError, NotImplementedError):
        raise
    except Exception as error:
        raw: Any = dataset.get_item("SeriesInstanceUID")
        series = getattr(raw, "value", None) or ""
        series = series.decode("latin-1") if isinstance(series, bytes) else series
        raise DamagedError(path, error, series.strip("\0 ")) from error


def _is_other(dataset: Any) -> bool:
    kind = dataset.file_meta.get("MediaStorageSOPClassUID") or dataset.get("SOPClassUID")
    if not kind or not len(dataset) or any(keyword in dataset for keyword in KEYWORDS):
        return False
    return "Spectroscopy" in kind.name or ("Image Storage" not in kind.name and "Rows" not in dataset)


def _planes(dataset: Any, pixels: Encoding) -> Iterator[Slice]:
    if "TotalPixelMatrixColumns" in dataset:
        raise NotImplementedError("its frames are the tiles of a slide: convert it to OME-TIFF or OME-Zarr")
    count, top = pixels.options["number_of_frames"], _Fields(dataset)
    shared = [*_groups(top("SharedFunctionalGroupsSequence", default=[])), dataset]
    shared += top("DetectorInformationSequence", default=[])[:1]
    if frames := top("PerFrameFunctionalGroupsSequence"):
        if len(frames) != count:
            raise ValueError(f"it describes {len(frames)} frames, and holds {count}")
        planes = [_plane(_Fields(*_groups([own]), *shared), pixels, i) for i, own in enumerate(frames)]
        if any(plane.position is not None for plane in planes) or len({p.order[0] for p in planes}) > 1:
            yield from planes
        else:
            yield from _sequence(planes, top)
        return
    plane = _plane(_Fields(*shared), pixels, 0)
    if "MOSAIC" in top("ImageType", default=[]):
        yield from _mosaic(plane, dataset)
    elif count > 1:
        yield from _sequence([replace(plane, frame=i, order=(*plane.order, i)) for i in range(count)], top)
    else:
        yield plane


def _groups(items: Any) -> list[Any]:
    return [group[0] for item in items for keyword in _GROUPS if (group := item.get(keyword))]


def _plane(get: _Fields, pixels: Encoding, frame: int) -> Slice:
    directions = get.numbers(6, "ImageOrientationPatient")
    directions = np.eye(3)[:2] if directions is None or not directions.any() else directions.reshape(2, 3)
    directions = directions / np.linalg.norm(directions, axis=1, keepdims=True)
    thickness = abs(float(get("SpacingBetweenSlices") or get("SliceThickness") or 0)) or None
    number, position = int(get("InstanceNumber", default=0)), get.numbers(3, "ImagePositionPatient")
    depth = None
    if (position is None or not position.any()) and pixels.options["number_of_frames"] == 1:
        # Anonymisers and micro-CT programs leave out positions or zero them, but slices are still slices.
        sliced = thickness and get("InstanceNumber") is not None and get("Modality") in ("CT", "MR", "PT")
        timed = position is not None and get("TriggerTime", "TemporalPositionIdentifier") is not None
        counted = number * thickness if sliced and thickness and not timed else None
        depth = get("SliceLocation", default=counted)
        if position is None and depth is not None:
            position = float(depth) * np.cross(*directions)
    steps, types = _steps(get), np.atleast_1d(get("FrameType", "ImageType", default=[])).tolist()
    part = get("ComplexImageComponent") or next((each for each in types[2:4] if each in _PARTS), "")
    echo = get("EffectiveEchoTime", "EchoNumbers", default="")
    names = (
        str(get("SeriesNumber", default="")),
        f"echo {echo}",
        _PARTS.get(part, "magnitude"),
        f"stack {get('StackID', default='')}",
    )
    rows, columns = pixels.options["rows"], pixels.options["columns"]
    kind = (*names, str(get("SeriesDescription")), rows, columns, steps and tuple(f"{s:.4g}" for s in steps))
    trigger = float(get("NominalCardiacTriggerDelayTime", "TriggerTime", default="nan")) / 1e3
    times = _clock(get), trigger
    indices = np.array(get("DimensionIndexValues", default=[]), int, ndmin=1).tolist()
    phase = int(get("TemporalPositionIndex", "TemporalPositionIdentifier", default=0))
    order = (phase, *(0 if time != time else time for time in times), number, indices, _offset(get) + frame)
    return Slice(
        pixels,
        frame,
        (slice(0, rows), slice(0, columns)),
        float(get("RescaleSlope", "DoseGridScaling") or 1) if pixels.table is None else 1,
        float(get("RescaleIntercept") or 0) if pixels.table is None else 0,
        str(get("SeriesInstanceUID", default="")),
        str(get("SOPInstanceUID", default="")),
        kind,
        directions,
        steps,
        thickness,
        position,
        None if depth is None else float(depth),
        _contrast(get, types),
        order,
        times,
        number,
        _part(get),
    )


def _contrast(get: _Fields, types: list[str]) -> tuple[str, ...]:
    """Always nine names, so that those of two planes can be compared one by one."""
    weightings = [f"{name} {get(*keywords, default='')}" for name, keywords in _WEIGHTINGS.items()]
    dixon = [_DIXON[each] for each in types[2:] if each in _DIXON][:1]
    # Magnitude and phase have their names in `Slice.kind`.
    words = dixon or ["" if each in (*_PARTS, "M", "MAGNITUDE") else each.lower() for each in types]
    return (*weightings, *words, *[""] * 6)[:9]


def _part(get: _Fields) -> Part | None:
    if uid := get("ConcatenationUID"):
        return Part(str(uid), get("InConcatenationNumber", default=1), get("InConcatenationTotalNumber"))
    return None


def _offset(get: _Fields) -> int:
    """The number of frames in the earlier files of a concatenation."""
    return int(get("ConcatenationFrameOffsetNumber", default=0))


def _steps(get: _Fields) -> tuple[float, float] | None:
    """The pixel's size in the patient if that is known, and else on the detector or the film."""
    for keyword in (
        "PixelSpacing",
        "ImagerPixelSpacing",
        "ImagePlanePixelSpacing",
        "NominalScannedPixelSpacing",
    ):
        if (steps := get.numbers(2, keyword)) is not None and (steps > 0).all():
            if keyword == "ImagerPixelSpacing":
                steps /= float(get("EstimatedRadiographicMagnificationFactor") or 1)
            return float(steps[1]), float(steps[0])
    regions = {
        (10 * abs(region.PhysicalDeltaX), 10 * abs(region.PhysicalDeltaY))
        for region in get("SequenceOfUltrasoundRegions", default=[])
        if region.get("PhysicalUnitsXDirection") == region.get("PhysicalUnitsYDirection") == 3  # In cm.
    }
    return regions.pop() if len(regions) == 1 else None


def _clock(get: _Fields) -> float:
    date: Any
    time: Any
    try:
        if moment := get("FrameAcquisitionDateTime", "AcquisitionDateTime"):
            date = time = DT(str(moment))
        else:
            date, time = DA(str(get("AcquisitionDate", default="00010101"))), TM(str(get("AcquisitionTime")))
    except ValueError:  # It is absent, or an anonymiser has put a word there.
        return np.nan
    return (
        86400.0 * date.toordinal()
        + 3600 * time.hour
        + 60 * time.minute
        + time.second
        + time.microsecond / 1e6
    )


def _sequence(planes: list[Slice], get: _Fields) -> Iterator[Slice]:
    """The frames of a file that does not place each one. They are depth if it says so, or says nothing."""
    count, first = len(planes), planes[0]
    offsets, slices = (
        get.numbers(count, "GridFrameOffsetVector", "SliceLocationVector"),
        get.numbers(count, "SliceVector"),
    )
    delays = get.numbers(count, "FrameTimeVector")
    rate = get("CineRate", "RecommendedDisplayFrameRate")
    if delays is None and (interval := get("FrameTime") or (rate and 1e3 / rate)):
        delays = np.full(count, float(interval))
    other = any(
        get(f"{name}Vector") is not None
        for name in ("EnergyWindow", "Detector", "Phase", "TimeSlot", "AngularView")
    )
    numbers = _offset(get) + np.arange(count) if slices is None else slices
    if offsets is None and (slices is not None or (delays is None and not other)):
        backwards = float(get("SpacingBetweenSlices") or 0) < 0
        offsets = numbers * (first.thickness or np.nan) * (-1) ** backwards
    start = np.zeros(3) if first.position is None else first.position
    if offsets is None:
        times = itertools.repeat(np.nan) if delays is None else np.cumsum(delays) / 1e3
        yield from (
            replace(p, position=start, times=(np.nan, t)) for p, t in zip(planes, times, strict=False)
        )
    elif np.isnan(offsets).any():  # Depth, of no known step.
        yield from (
            replace(p, position=start + i * p.normal, thickness=np.nan)
            for p, i in zip(planes, numbers, strict=True)
        )
    else:
        offsets = offsets if first.part else offsets - offsets[0]  # The parts share one origin.
        yield from (replace(p, position=start + z * p.normal) for p, z in zip(planes, offsets, strict=True))


def _mosaic(plane: Slice, dataset: Any) -> Iterator[Slice]:
    """Siemens lays a volume's slices side by side in one picture, and says how in a header of its own."""
    from nibabel.nicom import csareader, dicomwrappers

    header = csareader.get_csa_header(dataset)
    count = header and csareader.get_n_mosaic(header)
    if not count and (0x0019, 0x100A) in dataset:
        count = dataset[0x0019, 0x100A].value
        count = int.from_bytes(count, "little") if isinstance(count, bytes) else count
    if not count:
        raise NotImplementedError(
            "it is a Siemens mosaic, and the private tags that count its slices are gone"
        )
    mosaic = dicomwrappers.MosaicWrapper(dataset, header or {"tags": {}}, int(count))
    rows, columns, _ = mosaic.image_shape
    # nibabel's normal is of rows by columns unless the private header gives its sign.
    stated = header and csareader.get_slice_normal(header) is not None
    step = (mosaic.slice_normal if stated else plane.normal) * mosaic.voxel_sizes[2]
    for index in range(int(count)):
        row, column = divmod(index, mosaic.mosaic_size)
        tile = slice(row * rows, (row + 1) * rows), slice(column * columns, (column + 1) * columns)
        yield replace(plane, tile=tile, position=mosaic.image_position + index * step)
