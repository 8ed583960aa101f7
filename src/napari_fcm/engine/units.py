"""Units of length and time, in the spellings of all formats."""

import functools
import re
from typing import Any

# The units that images carry and results are written in. Any other goes through Pint, whose registry takes
# a quarter of a second to load. Symbol: (size in metres or seconds, OME-Zarr's name, other spellings).
_LENGTHS = {
    "pm": (1e-12, "picometer"),
    "Å": (1e-10, "angstrom", "\N{ANGSTROM SIGN}", "a", "ångström"),
    "nm": (1e-9, "nanometer"),
    "µm": (1e-6, "micrometer", "micron", "um", "μm", "âµm"),
    "mm": (1e-3, "millimeter"),
    "cm": (1e-2, "centimeter"),
    "inch": (0.0254, "inch", "in"),
    "m": (1.0, "meter"),
}
_TIMES = {
    "µs": (1e-6, "microsecond", "usec", "us"),
    "ms": (1e-3, "millisecond", "msec"),
    "s": (1.0, "second", "sec"),
    "min": (60.0, "minute"),
    "h": (3600.0, "hour", "hr"),
}
_UNITS = _LENGTHS | _TIMES
_SYMBOLS = {str(name).lower(): symbol for symbol, (_, *names) in _UNITS.items() for name in (symbol, *names)}
_NO_UNIT = ("", "pixel", "pixels", "px", "voxel", "voxels", "unknown", "none", "null", "reference frame")


@functools.cache
def _registry() -> Any:
    import pint

    return pint.UnitRegistry()


@functools.lru_cache(256)
def _size(unit: str) -> tuple[str, float]:
    """A unit as ("m" or "s", how many of those), or as (itself, 1) if it is neither a length nor a time."""
    if unit in _UNITS:
        return "m" if unit in _LENGTHS else "s", float(_UNITS[unit][0])
    # Only a single word is a name. Pint would evaluate anything else as an expression.
    for name in (unit, unit.lower()) if unit.isalpha() and len(unit) < 32 else ():
        if _registry().parse_unit_name(name):
            one = _registry().Quantity(1.0, name)
            for base in "m", "s":
                if one.is_compatible_with(base):
                    return base, float(one.m_as(base))
    return unit, 1.0


def symbol(name: str | None) -> str | None:
    """The symbol of a common unit, the name of any other unit, or None for pixels and for no unit."""
    # ImageJ escapes what is not ASCII.
    name = re.sub(r"\\(?:u([\da-fA-F]{4})|x([\da-fA-F]{2}))", _unescape, str(name or "").strip())
    if (key := name.lower()) in _NO_UNIT:
        return None
    if found := _SYMBOLS.get(key) or (len(key) > 3 and _SYMBOLS.get(key.removesuffix("s"))):
        return found
    return next((known for known in _UNITS if _size(known) == _size(name)), name)


def _unescape(match: re.Match[str]) -> str:
    return chr(int(match[1] or match[2], 16))


def usual(name: str | None) -> tuple[str | None, float]:
    """The unit in which to give values that a file gives in `name`, and the factor for them.

    Examples
    --------
    >>> usual("microns"), usual("day"), usual("1/nm")
    (('µm', 1.0), ('s', 86400.0), ('1/nm', 1.0))
    """
    unit = symbol(name)
    return (unit, 1.0) if unit is None or unit in _UNITS else _size(unit)


def full_name(unit: str) -> str:
    """The name that OME-Zarr and napari use."""
    return str(_UNITS[unit][1]) if unit in _UNITS else unit


def is_known(unit: str | None) -> bool:
    return unit in _UNITS


def is_length(unit: str | None) -> bool:
    return unit is not None and _size(unit)[0] == "m"


def is_time(unit: str | None) -> bool:
    return unit is not None and _size(unit)[0] == "s"


def convertible(source: str | None, target: str | None) -> bool:
    return source == target or bool(source and target and _size(source)[0] == _size(target)[0])


def factor(source: str | None, target: str | None) -> float:
    """How many `target` units make a `source` unit. A value with no unit stays as it is.

    Raises
    ------
    ValueError
        If one unit cannot be converted to the other.
    """
    if source is None or target is None or source == target:
        return 1.0
    if not convertible(source, target):
        raise ValueError(f"cannot convert {source} to {target}")
    return float(f"{_size(source)[1] / _size(target)[1]:.14g}")  # A micrometre is not 999.9999999999999 nm.
