"""One symbol for each unit, whichever way a format spells it."""

# Symbol: (size in metres or seconds, OME-Zarr's name, other spellings).
_UNITS = {
    "Å": (1e-10, "angstrom", "Å"),
    "nm": (1e-9, "nanometer", "nanometre"),
    "µm": (1e-6, "micrometer", "micrometre", "micron", "um", "μm", "\\u00b5m"),
    "mm": (1e-3, "millimeter", "millimetre"),
    "cm": (1e-2, "centimeter", "centimetre"),
    "inch": (0.0254, "inch", "in", "inches"),
    "m": (1.0, "meter", "metre"),
    "µs": (1e-6, "microsecond", "usec", "us"),
    "ms": (1e-3, "millisecond", "msec"),
    "s": (1.0, "second", "sec"),
    "min": (60.0, "minute"),
    "h": (3600.0, "hour", "hr"),
}
_SYMBOLS = {str(name).lower(): symbol for symbol, (_, *names) in _UNITS.items() for name in (symbol, *names)}


def symbol(name: str | None) -> str | None:
    """A unit's symbol, its own name if it is not known, or None for pixels and for no unit."""
    key = str(name or "").strip().lower()
    if key in ("", "pixel", "pixels", "px", "unknown"):
        return None
    return _SYMBOLS.get(key) or _SYMBOLS.get(key.removesuffix("s"), name)


def full_name(unit: str) -> str:
    """The name that OME-Zarr and napari use."""
    return str(_UNITS[unit][1]) if unit in _UNITS else unit


def is_known(unit: str | None) -> bool:
    return unit in _UNITS


def factor(source: str | None, target: str | None) -> float:
    """How many `target` units make a `source` unit, or 1 if either is not known."""
    if source in _UNITS and target in _UNITS:
        return float(_UNITS[source][0]) / float(_UNITS[target][0])
    return 1.0
