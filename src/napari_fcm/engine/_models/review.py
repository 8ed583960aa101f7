"""Turns the fits of an image's frames into an error, or into the warnings that a user should see."""

from collections.abc import Mapping
from typing import Any

from .._arrays.axes import Layout
from ..messages import Message
from ..solvers.base import Fit


def review(
    fits: list[Fit | None], n_clusters: int, settings: Mapping[str, Any], layout: Layout
) -> tuple[str, ...]:
    """Raise if no frame could be divided as asked; otherwise list what the user should know."""
    most = max(fit.distinct if fit else 0 for fit in fits)
    if most == 0:
        raise ValueError("the mask is empty, or the image holds only NaN and infinity inside it")
    may_be_empty = most == 1 and settings.get("detect_empty")  # Then a constant image is an empty one.
    if most == 1 and n_clusters and not may_be_empty:
        raise ValueError("the image is constant (inside the mask), so it has no classes to find")
    if most < n_clusters and not may_be_empty:
        raise ValueError(f"the image has only {most} distinct values, fewer than n_clusters={n_clusters}")
    frames: dict[str, list[int]] = {}
    for number, fit in enumerate(fits):
        if fit is None:
            notes = ["no pixel is finite and inside the mask, so every label is 0"]
        elif fit.distinct == 1:
            notes = ["the frame is blank (constant), so it has one class"]
        else:
            notes = list(fit.warnings)
            if fit.distinct < n_clusters:
                notes.append(f"only {fit.distinct} distinct values, so as many classes")
            if not fit.converged:
                notes.append(f"the centres did not converge in max_iter={settings['max_iter']} iterations")
        for note in notes:
            frames.setdefault(note, []).append(number)
    if not layout.is_series:
        return tuple(frames)
    return tuple(Message.of(note).about(_name_frames(numbers)) for note, numbers in frames.items())


def _name_frames(numbers: list[int]) -> str:
    more = f" and {len(numbers) - 5} more" if len(numbers) > 5 else ""
    return f"frame{'s' * (len(numbers) > 1)} {', '.join(map(str, numbers[:5]))}{more}"
