"""Splits a DICOM file into its planes."""

import itertools
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pydicom

from ...quiet import quietly
from .pixels import KEYWORDS, Encoding
from .planes import Slice, Tags, frames_before, functional_groups, plane_of


class DamagedError(ValueError):
    """A file that cannot be read. `series` is the UID in what is left of it."""

    def __init__(self, path: Path, cause: Exception, series: str) -> None:
        text = " ".join(str(cause).split()).removeprefix("the file is truncated or damaged: ")
        super().__init__(f"{path.name} is truncated or damaged ({text or type(cause).__name__})")
        self.series = series


def planes_of(path: Path) -> list[Slice]:
    """A file's planes. A file without an image, such as an index or a report, has none."""
    dataset = pydicom.Dataset()
    try:
        with quietly():  # pydicom warns about values that break the standard, and most files have some.
            dataset = pydicom.dcmread(path, defer_size=1024, force=True)
            if _is_not_an_image(dataset):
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


def _is_not_an_image(dataset: pydicom.Dataset) -> bool:
    kind = dataset.file_meta.get("MediaStorageSOPClassUID") or dataset.get("SOPClassUID")
    if not kind or not len(dataset) or any(keyword in dataset for keyword in KEYWORDS):
        return False
    return "Spectroscopy" in kind.name or ("Image Storage" not in kind.name and "Rows" not in dataset)


def _planes(dataset: pydicom.Dataset, pixels: Encoding) -> Iterator[Slice]:
    if "TotalPixelMatrixColumns" in dataset:
        raise NotImplementedError("its frames are the tiles of a slide: convert it to OME-TIFF or OME-Zarr")
    count, top = pixels.options["number_of_frames"], Tags(dataset)
    shared = [*functional_groups(top("SharedFunctionalGroupsSequence", default=[])), dataset]
    shared += top("DetectorInformationSequence", default=[])[:1]
    if frames := top("PerFrameFunctionalGroupsSequence"):
        if len(frames) != count:
            raise ValueError(f"it describes {len(frames)} frames, and holds {count}")
        planes = [
            plane_of(Tags(*functional_groups([own]), *shared), pixels, i) for i, own in enumerate(frames)
        ]
        if any(plane.position is not None for plane in planes) or len({p.order[0] for p in planes}) > 1:
            yield from planes
        else:
            yield from _frames_without_positions(planes, top)
        return
    plane = plane_of(Tags(*shared), pixels, 0)
    if "MOSAIC" in top("ImageType", default=[]):
        yield from _mosaic(plane, dataset)
    elif count > 1:
        yield from _frames_without_positions(
            [replace(plane, frame=i, order=(*plane.order, i)) for i in range(count)], top
        )
    else:
        yield plane


def _frames_without_positions(planes: list[Slice], get: Tags) -> Iterator[Slice]:
    """Frames with no position of their own. They are slices, unless the file says that they are not."""
    count, first = len(planes), planes[0]
    offsets = get.numbers(count, "GridFrameOffsetVector", "SliceLocationVector")
    slices = get.numbers(count, "SliceVector")
    delays = get.numbers(count, "FrameTimeVector")
    rate = get("CineRate", "RecommendedDisplayFrameRate")
    if delays is None and (interval := get("FrameTime") or (rate and 1e3 / rate)):
        delays = np.full(count, float(interval))
    other = any(
        get(f"{name}Vector") is not None
        for name in ("EnergyWindow", "Detector", "Phase", "TimeSlot", "AngularView")
    )
    numbers = frames_before(get) + np.arange(count) if slices is None else slices
    if offsets is None and (slices is not None or (delays is None and not other)):
        backwards = float(get("SpacingBetweenSlices") or 0) < 0
        offsets = numbers * (first.thickness or np.nan) * (-1) ** backwards
    start = np.zeros(3) if first.position is None else first.position
    if offsets is None:
        times = itertools.repeat(np.nan) if delays is None else np.cumsum(delays) / 1e3
        yield from (
            replace(p, position=start, times=(np.nan, t)) for p, t in zip(planes, times, strict=False)
        )
    elif np.isnan(offsets).any():  # They are slices, but their distance is not known.
        yield from (
            replace(p, position=start + i * p.normal, thickness=np.nan)
            for p, i in zip(planes, numbers, strict=True)
        )
    else:
        offsets = offsets if first.part else offsets - offsets[0]  # The parts share one origin.
        yield from (replace(p, position=start + z * p.normal) for p, z in zip(planes, offsets, strict=True))


def _mosaic(plane: Slice, dataset: pydicom.Dataset) -> Iterator[Slice]:
    """Siemens lays a volume's slices side by side in one picture, and says how in a header of its own."""
    from nibabel.nicom import csareader, dicomwrappers

    header = csareader.get_csa_header(dataset)
    count = header and csareader.get_n_mosaic(header)
    if not count and (0x0019, 0x100A) in dataset:
        count = dataset[0x0019, 0x100A].value
        count = int.from_bytes(count, "little") if isinstance(count, bytes) else count
    if not count:
        raise NotImplementedError(
            "it is a Siemens mosaic, and the private tags that give its number of slices were removed"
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
