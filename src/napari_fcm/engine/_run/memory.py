"""Decides whether a job fits in memory."""

import math
from pathlib import Path

from .._arrays.axes import Layout

_NEVER_A_PROBLEM = 2**28


def working_bytes(pixels: int, channels: int, n_clusters: int) -> int:
    """The most that any method needs beyond its input."""
    return pixels * (16 + 24 * channels + 8 * n_clusters)


def available_bytes() -> int:
    """Free memory, within the limit of this process's container if it has one."""
    import psutil

    available = psutil.virtual_memory().available
    limit = Path("/sys/fs/cgroup/memory.max")
    if limit.exists() and (text := limit.read_text().strip()).isdigit():
        available = min(available, int(text) - psutil.Process().memory_info().rss)
    return int(available)


def fits_in_memory(layout: Layout, n_clusters: int) -> bool:
    needed = working_bytes(math.prod(layout.label_shape), layout.n_channels, n_clusters)
    return needed < _NEVER_A_PROBLEM or needed < available_bytes()
