"""The calibration, channel names and frame times of every kind of TIFF except OME-TIFF.

The instrument's own metadata comes first, then ImageJ's description, and then the resolution tags. The tags
are ignored if they give a size on paper: a usual value such as 300 dpi, or fewer than 2,400 pixels per inch.
"""

import re
from dataclasses import dataclass, field
from typing import Any

from tifffile import TiffFile, TiffPage, TiffPageSeries

from ....engine import units

# The dots per inch that drawing programs, cameras and scanners write. They say nothing about the sample.
_PRINT_RESOLUTIONS = {72, 75, 96, 100, 120, 144, 150, 180, 200, 220, 240}
_PRINT_RESOLUTIONS |= {300, 350, 360, 400, 600, 720, 1200, 2400, 4800}
# A label that says which file a plane came from. As a name it would give each file's channels other columns.
_ORIGIN = re.compile(r"^[czt]:\d|\.[a-z][a-z\d]{2,3}\b", re.IGNORECASE)


@dataclass
class Metadata:
    """`steps` has the arguments of `Axis.of` by letter."""

    steps: dict[str, tuple[Any, ...]]
    channel_names: list[str] = field(default_factory=list)
    time_stamps: list[float] = field(default_factory=list)


def describe(tiff: TiffFile, series: TiffPageSeries) -> Metadata:
    """The metadata from the tags and from ImageJ, replaced by the instrument's where it has its own."""
    found = Metadata(_tag_steps(_imagej(tiff), series.keyframe))
    labels = (tiff.imagej_metadata or {}).get("Labels")
    if isinstance(labels, list) and "C" in series.axes:
        # A label is a plane's. It is a channel's name if all of the channel's planes have it.
        count = series.shape[series.axes.index("C")]
        first = [label.partition("\n")[0] for label in labels]
        if first == first[:count] * (len(first) // count) and not any(map(_ORIGIN.search, first)):
            found.channel_names = first[:count]
    elif tiff.is_shaped and isinstance(names := (tiff.shaped_metadata or [{}])[0].get("channel_names"), list):
        found.channel_names = names
    for dialect, read in _DIALECTS.items():
        if getattr(tiff, f"is_{dialect}"):
            read(tiff, series.keyframe, found)
    return found


def _imagej(tiff: TiffFile) -> dict[str, Any]:
    """ImageJ's keys, which scripts also give to tifffile without asking for its format."""
    if tiff.is_imagej:
        keys = dict(tiff.imagej_metadata or {})
        # ImageJ leaves out a z step of 1. Programs that imitate it leave out a step that they do not know.
        by_imagej = keys.get("ImageJ") and not tiff.pages.first.software
        return {"spacing": 1} | keys if by_imagej and units.symbol(keys.get("unit")) else keys
    shaped = tiff.shaped_metadata[0] if tiff.is_shaped and tiff.shaped_metadata else {}
    plain = {key: value for key, value in shaped.items() if isinstance(value, str | int | float)}
    return plain if "unit" in plain else {}


def _tag_steps(imagej: dict[str, Any], page: TiffPage) -> dict[str, tuple[Any, ...]]:
    """The calibration in ImageJ's description, or else in the resolution tags."""
    steps: dict[str, tuple[Any, ...]] = {"T": (imagej.get("finterval"), imagej.get("tunit", "s"))}
    if imagej.get("unit") == "null":  # SCIFIO's word for an image that is not calibrated.
        return steps
    x, y = (1 / count if count else None for count in page.resolution)
    tagged = {2: "inch", 3: "cm", 4: "mm", 5: "µm"}.get(page.resolutionunit)
    unit = units.symbol(imagej["unit"]) if "unit" in imagej else tagged
    if _is_for_print(page.resolution, unit, "unit" in imagej):
        if not imagej.get("spacing") or (unit and "unit" in imagej):
            return steps
        x, y, unit = 1, 1, None  # The z step is in pixels.
    elif tagged == "cm" and x and y and (unit == "µm" or ("unit" not in imagej and x <= 1e-3)):
        # TIFF itself has no smaller unit, so Micro-Manager counts pixels per cm whatever it tells ImageJ.
        x, y, unit = x * 1e4, y * 1e4, "µm"
    elif unit == "inch" and x and y and x <= 1e-3 and "unit" not in imagej:
        x, y, unit = x * 25400, y * 25400, "µm"
    # The tags' unit is for X and Y alone.
    z = imagej.get("spacing") if unit is None or "unit" in imagej or "zunit" in imagej else None
    for letter, step in ("X", x), ("Y", y), ("Z", z):
        steps[letter] = step, imagej.get(f"{letter.lower()}unit", unit)
        if step and f"{letter.lower()}origin" in imagej:
            steps[letter] += (-step * imagej[f"{letter.lower()}origin"],)
    return steps


def _is_for_print(resolution: tuple[float, float], unit: str | None, by_imagej: bool) -> bool:
    """Whether a resolution is a default or a size on paper. ImageJ keeps such a size when it saves."""
    count = resolution[0]
    if unit == "inch":
        return round(count, 1) in _PRINT_RESOLUTIONS or (count < 2400 and not by_imagej)
    if unit == "cm":
        rounded = count in (28, 38, 59, 118, 236)
        return (
            (count == 1 and not by_imagej)
            or rounded
            or any(abs(count - n / 2.54) < 0.02 for n in _PRINT_RESOLUTIONS)
        )
    return unit is None and not by_imagej and count == resolution[1] and count in (1, *_PRINT_RESOLUTIONS)


def _square(found: Metadata, step: Any, unit: str | None) -> None:
    found.steps |= dict.fromkeys("YX", (step, unit))


def _lsm(tiff: TiffFile, page: TiffPage, found: Metadata) -> None:
    info = tiff.lsm_metadata or {}
    # A single plane has a z step of 1e-19 m.
    found.steps = {a: (step * 1e6, "µm") for a in "ZYX" if (step := info[f"VoxelSize{a}"]) > 1e-15}
    found.steps["T"] = info.get("TimeIntervall"), "s"
    found.channel_names = list((info.get("ChannelColors") or {}).get("ColorNames", []))
    found.time_stamps = list(info.get("TimeStamps", []))


def _micromanager(tiff: TiffFile, page: TiffPage, found: Metadata) -> None:
    summary = (tiff.micromanager_metadata or {}).get("Summary") or {}
    own = summary | (page.tags.valueof("MicroManagerMetadata") or {})
    if (step := own.get("PixelSizeUm", own.get("PixelSize_um"))) is not None:
        _square(found, step, "µm")
    if "z-step_um" in summary:
        found.steps["Z"] = summary["z-step_um"], "µm"
    found.steps["T"] = summary.get("Interval_ms", summary.get("WaitInterval")), "ms"
    found.channel_names = list(summary.get("ChNames") or [])


def position_names(tiff: TiffFile) -> list[str]:
    """The labels of Micro-Manager's stage positions."""
    summary = (tiff.micromanager_metadata or {}).get("Summary") or {}
    positions = summary.get("StagePositions") or summary.get("InitialPositionList") or []
    return [str(each.get("Label") or each.get("label") or "") for each in positions]


def _aperio(tiff: TiffFile, page: TiffPage, found: Metadata) -> None:
    fields = dict(each.partition(" = ")[::2] for each in page.description.split("|"))
    if "MPP" in fields:
        _square(found, fields["MPP"].replace(",", "."), "µm")


def _metamorph_stack(tiff: TiffFile, page: TiffPage, found: Metadata) -> None:
    info = tiff.stk_metadata or {}
    if info.get("SpatialCalibration"):
        found.steps |= {a: (info.get(f"{a}Calibration"), info.get("CalibrationUnits")) for a in "YX"}
        found.steps["Z"] = next(iter(info.get("ZDistance", [])), None), "µm"
    dates = info.get("DatetimeCreated", [])
    found.time_stamps = [(date - dates[0]).astype("timedelta64[ms]").astype(float) / 1e3 for date in dates]


def _metamorph(tiff: TiffFile, page: TiffPage, found: Metadata) -> None:
    info = (tiff.metaseries_metadata or {}).get("PlaneInfo", {})
    if info.get("spatial-calibration-state"):
        unit = info.get("spatial-calibration-units")
        found.steps |= {a: (info.get(f"spatial-calibration-{a.lower()}"), unit) for a in "YX"}


def _fei(tiff: TiffFile, page: TiffPage, found: Metadata) -> None:
    scan = (tiff.fei_metadata or {}).get("Scan", {})
    found.steps |= {
        a: (scan[key] * 1e9, "nm") for a, key in (("Y", "PixelHeight"), ("X", "PixelWidth")) if key in scan
    }


_DIALECTS = {
    "lsm": _lsm,
    "micromanager": _micromanager,
    "svs": _aperio,
    "stk": _metamorph_stack,
    "metaseries": _metamorph,
    "fei": _fei,
}
