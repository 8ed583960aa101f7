"""What the workers run. Each function takes a (C, Z, Y, X) block and its (Z, Y, X) mask, or None."""

import numpy as np

from ..._arrays.geometry import Box, grow, relative
from ..._arrays.patch import Patch
from ...result import field_values
from ..pipeline import Fit, Plan, fit_patch, label_patch
from .blocking import working_boxes


def fit_whole(
    image: np.ndarray, mask: np.ndarray | None, plan: Plan, centers: np.ndarray | None
) -> Fit | None:
    patch = Patch.cropped(image, mask)
    return fit_patch(plan, patch, centers)[0] if patch else None


def cut_tiles(
    image: np.ndarray, mask: np.ndarray | None, boxes: list[Box]
) -> list[tuple[np.ndarray, np.ndarray | None]]:
    return [(image[:, *box].copy(), None if mask is None else mask[box].copy()) for box in boxes]


def apply_model(
    image: np.ndarray,
    mask: np.ndarray | None,
    plan: Plan,
    fit: Fit | None,
    box: Box,
    read: Box,
    leading: int,
    fuzzy: bool,
) -> np.ndarray:
    """The labels (if `fuzzy`, memberships) of `box`, from the pixels of `read`, with `leading` T axes."""
    classes, dtype = (plan.n_clusters, np.float32) if fuzzy else (1, np.uint8)
    out: np.ndarray = np.zeros((classes, *(part.stop - part.start for part in box)), dtype)
    for part in working_boxes(plan, box, len(image)) if fit else ():
        outer, core = grow(part, plan.halo, plan.geometry.shape)
        within = relative(outer, read)
        patch = Patch.cropped(
            image[:, *within], None if mask is None else mask[within], [o.start for o in outer]
        )
        if fit and patch:
            labelled = label_patch(plan, patch, fit)
            padded: np.ndarray = np.zeros((classes, *(o.stop - o.start for o in outer)), dtype)
            target = padded[:, *relative(patch.box, outer)]
            if fuzzy:
                labelled.write_memberships(target)
            else:
                labelled.write_labels(target[0])
            out[:, *relative(part, box)] = padded[:, *core]
            del labelled, padded, target
    return out.reshape((classes,) * fuzzy + (1,) * leading + out.shape[1:])


def field_block(
    image: None, mask: None, fit: Fit | None, kind: str | None, box: Box, leading: int
) -> np.ndarray:
    return field_values(fit, kind, box)[(None,) * leading]
