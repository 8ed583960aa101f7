"""Steps, units and origins, from and to the metadata of ImageJ, OME and plain TIFF."""

from typing import Any

import tifffile

from . import units


def ome_steps(tiff: tifffile.TiffFile, series: int) -> dict[str, tuple[Any, ...]]:
    images = tifffile.xml2dict(tiff.ome_metadata or "")["OME"]["Image"]
    pixels = (images[series] if isinstance(images, list) else images)["Pixels"]
    keys = {letter: (f"PhysicalSize{letter}", "µm") for letter in "ZYX"} | {"T": ("TimeIncrement", "s")}
    return {letter: (pixels.get(key), pixels.get(f"{key}Unit", unit)) for letter, (key, unit) in keys.items()}


def tag_steps(tiff: tifffile.TiffFile, page: Any) -> dict[str, tuple[Any, ...]]:
    """The calibration in ImageJ's description, or else in the resolution tags."""
    imagej = tiff.imagej_metadata or {}
    x, y = (1 / count if count else None for count in page.resolution)
    unit = imagej.get("unit") or {2: "inch", 3: "cm", 4: "mm", 5: "µm"}.get(page.resolutionunit)
    steps: dict[str, tuple[Any, ...]] = {"T": (imagej.get("finterval"), imagej.get("tunit", "s"))}
    if "unit" not in imagej and page.resolution in ((1, 1), (72, 72), (96, 96)):  # Mere defaults.
        x, y, unit = 1, 1, None
        if "spacing" not in imagej:
            return steps
    if "unit" not in imagej and unit == "cm" and x and y and x <= 1e-3:  # TIFF itself has no smaller unit.
        x, y, unit = x * 1e4, y * 1e4, "µm"
    for letter, step in ("X", x), ("Y", y), ("Z", imagej.get("spacing", 1 if imagej else None)):
        own = imagej.get(f"{letter.lower()}unit", unit)
        steps[letter] = step, own
        if step and f"{letter.lower()}origin" in imagej:
            steps[letter] += (-step * imagej[f"{letter.lower()}origin"],)
    return steps


def imagej_metadata(dims: dict[str, Any], unit: str | None) -> dict[str, Any]:
    metadata: dict[str, Any] = {}
    if "X" in dims:
        name = "micron" if unit == "µm" else "angstrom" if unit == "Å" else unit or "pixel"
        metadata["unit"] = name.encode("ascii", "backslashreplace").decode()
    if "Z" in dims:
        metadata["spacing"] = dims["Z"].step * units.factor(dims["Z"].unit, unit)
    if "T" in dims:
        metadata["finterval"] = dims["T"].step
        if dims["T"].unit in ("ms", "min", "h"):
            metadata["tunit"] = dims["T"].unit
        else:
            metadata["finterval"] *= units.factor(dims["T"].unit, "s")
    for letter, axis in dims.items():
        if letter in "ZYX" and axis.origin:
            metadata[f"{letter.lower()}origin"] = -axis.origin / axis.step
    return metadata


def ome_metadata(dims: dict[str, Any]) -> dict[str, Any]:
    metadata = {}
    for letter, axis in dims.items():
        key = "TimeIncrement" if letter == "T" else f"PhysicalSize{letter}"
        metadata[key] = axis.step
        if units.is_known(axis.unit):
            metadata[f"{key}Unit"] = "in" if axis.unit == "inch" else axis.unit
        elif letter != "T":
            metadata[f"{key}Unit"] = "pixel"
    return metadata
