"""Brings the parameters that an earlier release stored up to date."""

from collections.abc import Mapping
from typing import Any

# The parameters of `auto` in version 1, with their defaults there.
_AUTO_1 = {
    **dict.fromkeys(["noise_sigma", "impulses", "field", "field_degree", "glow", "prior"]),
    **{"valleys": 6.0, "spread_power": 0.5, "sweeps": 5, "detect_empty": True},
    **{"m": 2.0, "max_iter": 300, "tol": 1e-5, "init": "spread", "correction": False, "correction_window": 5},
}


def migrate(parameters: Mapping[str, Any]) -> tuple[dict[str, Any], tuple[str, ...]]:
    """Parameters of version 1 as today's, and notes on what was dropped."""
    from ..engine import get_method

    if parameters.get("method", "auto") != "auto":
        return dict(parameters), ()
    declared = {parameter.name: parameter for parameter in get_method("auto").parameters}
    kept, dropped = {}, []
    for name, value in parameters.items():
        if name in _AUTO_1 and name not in declared:
            dropped.append(name if value == _AUTO_1[name] else f"{name}={value!r}")
        elif name in _AUTO_1 and value == _AUTO_1[name]:
            kept[name] = declared[name].default  # Version 1 also saved the defaults.
        else:
            kept[name] = value
    note = "these settings are from napari-fcm 0.1, whose method auto gave other labels"
    return kept, (note + (f"; it no longer has {', '.join(dropped)}" if dropped else ""),)
