"""What the workers run. Each function takes a (C, Z, Y, X) block and its (Z, Y, X) mask, or None."""

import numpy as np

from ..._arrays.frame import Frame
from ..._arrays.geometry import Box, grow, relative
from ...solvers.base import Fit
from ..base import field_values
from ..pipeline import Maps, Plan, fit_frame, label_block
from .blocking import working_boxes


def fit_whole(
    image: np.ndarray,
    mask: np.ndarray | None,
    plan: Plan,
    centers: np.ndarray | None,
    priors: np.ndarray | None = None,
) -> Fit | None:
    frame = Frame.cropped(image, mask, plan.geometry, plan.radius)
    if frame and priors is not None:
        frame.set_priors(lambda boxes: [priors[:, *boxes[0]]])
    return fit_frame(plan, frame, centers)[0] if frame else None


def apply_model(
    image: np.ndarray,
    mask: np.ndarray | None,
    box: Box,
    read: Box,
    leading: int,
    plan: Plan,
    fit: Fit | None,
    maps: Maps | None,
    priors: np.ndarray | None = None,
) -> np.ndarray:
    """The labels or `maps` of `box`, from the pixels of `read`, with `leading` T axes."""
    classes, dtype = (plan.n_clusters, np.float32) if maps else (1, np.uint8)
    out: np.ndarray = np.zeros((classes, *(part.stop - part.start for part in box)), dtype)
    halo = plan.halo(fit)
    for part in working_boxes(plan, halo, box, len(image)) if fit else ():
        outer, core = grow(part, halo, plan.geometry.shape)
        within = relative(outer, read)
        block = image[:, *within], None if mask is None else mask[within]
        given = None if priors is None else priors[:, *within]
        if fit and (labelled := label_block(plan, fit, *block, [o.start for o in outer], given)):
            padded: np.ndarray = np.zeros((classes, *(o.stop - o.start for o in outer)), dtype)
            target = padded[:, *relative(labelled.box, outer)]
            if maps:
                labelled.write_maps(maps, target)
            else:
                labelled.write_labels(target[0])
            out[:, *relative(part, box)] = padded[:, *core]
            del labelled, padded, target
    return out.reshape((classes,) * bool(maps) + (1,) * leading + out.shape[1:])


def field_block(
    image: None, mask: None, fit: Fit | None, kind: str | None, channel: int, box: Box, leading: int
) -> np.ndarray:
    return field_values(fit, kind, channel, box)[(None,) * leading]
