"""The names of a table's columns, and those that say which frame a row belongs to."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...parameters import suggest
from ..frames import Frames

Columns = dict[str, np.ndarray]

_SIZES = {"length": 1, "area": 2, "volume": 3}
_POWERS = {
    **{kind + size: power for size, power in _SIZES.items() for kind in ("", "weighted_", "ring_", "cell_")},
    **dict.fromkeys(("diameter", "perimeter", "axis_major_length", "axis_minor_length"), 1),
    **dict.fromkeys(("feret_diameter_max", "feret_diameter_min"), 1),
    **dict.fromkeys(("centroid_z", "centroid_y", "centroid_x"), 1),
    "surface": 2,
}


def length_power(column: str) -> int:
    """The power of the unit of `spacing` in a column of `measure_classes` or `measure_objects`.

    Examples
    --------
    >>> [length_power(name) for name in ("solidity", "perimeter", "cell_volume")]
    [0, 1, 3]
    """
    return _POWERS.get(column, 0)


def channel_suffixes(frames: Frames, names: Sequence[str] | None) -> list[str]:
    """What ends the name of a column that is measured on each channel."""
    count = 0 if frames.image is None else frames.layout.n_channels
    names = frames.channel_names if names is None else names
    if not count or names is None or not len(names):
        return [""] if count == 1 else [f"_{channel}" for channel in range(count)]
    names = [names] if isinstance(names, str) else list(map(str, names))
    if len(names) not in (count, count + frames.layout.has_alpha) or len(set(names)) < len(names):
        raise ValueError(f"channel_names needs {count} different names, one for each channel, not {names}")
    return [f"_{name}" for name in names[:count]]


def channel_number(channel: str | int, suffixes: Sequence[str], option: str) -> int:
    """The channel of that name or, failing that, of that number."""
    if not suffixes:
        raise ValueError(f"{option} needs the image")
    names = [suffix[1:] or "0" for suffix in suffixes]
    is_number, channel = not isinstance(channel, str), str(channel)
    if channel in names:
        if is_number and names.index(channel) != int(channel) < len(names):
            raise ValueError(
                f"{option}={channel} is the channel named {names[int(channel)]!r} by its number from 0, and "
                f"another by its name: give the name as text, {names[int(channel)]!r} or {channel!r}"
            )
        return names.index(channel)
    if channel.isdecimal() and int(channel) < len(names):
        return int(channel)
    raise ValueError(f"{option} is {channel!r}, but the image has no such channel. {suggest(channel, names)}")


def check_times(frames: Frames, times: Any) -> np.ndarray | None:
    times = frames.times if times is None else times
    if times is not None and np.size(times) != len(frames):
        raise ValueError(f"times needs one value for each of the {len(frames)} frames, not {np.size(times)}")
    return None if times is None else np.asarray(times, float).ravel()


def frame_columns(rows: Sequence[int], times: np.ndarray | None) -> Columns:
    """``frame`` and ``time``, from the number of rows in each frame."""
    frame = np.repeat(np.arange(len(rows)), rows)
    return {"frame": frame} if times is None else {"frame": frame, "time": times[frame]}
