"""One plane of a DICOM file: its position, its time and its contrast, from the file's tags."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pydicom
from pydicom.valuerep import DA, DT, TM

from .pixels import Encoding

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
        In which the column index and the row index increase.
    steps : (float, float), optional
        Between columns, and between rows.
    thickness, slice_thickness : float, optional
        The distance to the next plane, as far as the tags tell, and the thickness that was reconstructed.
    position : ndarray, optional
        Of its first pixel.
    depth : float, optional
        Its slice location, for a file whose position was removed.
    contrast : tuple of str
        The names of its echo time, inversion time, flip angle, and Dixon part or image type.
    order : tuple
        Sorts the planes of one position in time.
    times : (float, float)
        In seconds by the clock, and since a trigger. NaN if not known.
    number : int
        Its file's instance number.
    part : Part, optional
    modality : str
        Such as ``"CT"`` or ``"MR"``.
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
    slice_thickness: float | None
    modality: str

    @property
    def shape(self) -> tuple[int, ...]:
        return (*(part.stop - part.start for part in self.tile), *self.pixels.samples)

    @property
    def normal(self) -> np.ndarray:
        return np.cross(*self.directions)


class Tags:
    """The first value that several datasets have for a keyword. Empty values count as none."""

    def __init__(self, *datasets: pydicom.Dataset) -> None:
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


def functional_groups(items: list[pydicom.Dataset]) -> list[pydicom.Dataset]:
    return [group[0] for item in items for keyword in _GROUPS if (group := item.get(keyword))]


def plane_of(get: Tags, pixels: Encoding, frame: int) -> Slice:
    directions = get.numbers(6, "ImageOrientationPatient")
    directions = np.eye(3)[:2] if directions is None or not directions.any() else directions.reshape(2, 3)
    directions = directions / np.linalg.norm(directions, axis=1, keepdims=True)
    thickness = abs(float(get("SpacingBetweenSlices") or get("SliceThickness") or 0)) or None
    number, position = int(get("InstanceNumber", default=0)), get.numbers(3, "ImagePositionPatient")
    depth = None
    if (position is None or not position.any()) and pixels.options["number_of_frames"] == 1:
        # Anonymisers and micro-CT programs leave out positions or zero them, so use what else is there.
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
    order = (
        phase,
        *(0 if time != time else time for time in times),
        number,
        indices,
        frames_before(get) + frame,
    )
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
        float(get("SliceThickness") or 0) or thickness,
        str(get("Modality", default="")),
    )


def _contrast(get: Tags, types: list[str]) -> tuple[str, ...]:
    """Always nine names, so that those of two planes can be compared one by one."""
    weightings = [f"{name} {get(*keywords, default='')}" for name, keywords in _WEIGHTINGS.items()]
    dixon = [_DIXON[each] for each in types[2:] if each in _DIXON][:1]
    # Magnitude and phase have their names in `Slice.kind`.
    words = dixon or ["" if each in (*_PARTS, "M", "MAGNITUDE") else each.lower() for each in types]
    return (*weightings, *words, *[""] * 6)[:9]


def _part(get: Tags) -> Part | None:
    if uid := get("ConcatenationUID"):
        return Part(str(uid), get("InConcatenationNumber", default=1), get("InConcatenationTotalNumber"))
    return None


def frames_before(get: Tags) -> int:
    """The number of frames in the earlier files of a concatenation."""
    return int(get("ConcatenationFrameOffsetNumber", default=0))


def _steps(get: Tags) -> tuple[float, float] | None:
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


def _clock(get: Tags) -> float:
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
