"""`extract_brain`: the brain mask, from deepbet. torch is imported only when a head needs it."""

import functools
import threading
import warnings
from typing import Any

import numpy as np
import scipy  # It loads its submodules when they are first used.

from ..image import Image, as_image
from ..messages import Message, Remedy
from ..types import ImageLike
from .anatomy import LARGEST_BRAIN, filled, first_volume, has_skull, steps_in_mm

_ONE_AT_A_TIME = threading.Lock()  # The extractor keeps state, takes 1 GB, and uses every core itself.
_OWN_MASK = Remedy("mask", "from another brain extractor")
_LEAST_BLANK = 0.1  # The share of a stripped scan's voxels that are exactly 0, however closely it is cropped.

# deepbet's weights are TorchScript. The `brain` extra allows only releases of torch that load it.
warnings.filterwarnings("ignore", r"`torch\.jit\.load` is (deprecated|not supported)")


def scan_steps(image: Image) -> np.ndarray:
    """The voxel size in mm along Z, Y and X. Raises unless the image can be an MR scan of a brain."""
    if image.modality not in ("", "MR"):
        raise ValueError(f"a brain's tissues are found in MR, but this scan is {image.modality}")
    if len(image.frame_indices) > 1 or 1 in image.layout.volume_shape:
        problem = f"a brain is one 3-D volume, but the image is {image.layout.axes} {image.data.shape}"
        raise ValueError(Message(problem, Remedy("axes", "if its axes were misread")))
    if (steps := steps_in_mm(image)) is None:
        raise ValueError(Message("a brain's volumes need the voxel size", Remedy("spacing", "in mm")))
    return steps


def extract_brain(image: ImageLike) -> np.ndarray:
    """The mask of the brain and the fluid around it, in a T1-weighted scan of a head.

    A head goes to deepbet, which the ``brain`` extra installs. A scan that is stripped to a background of 0
    needs neither: its mask is what is not 0.

    Parameters
    ----------
    image : ImageFile, Image, or nibabel or SimpleITK image
        It must say how it is oriented. Of several contrasts, the one named T1 is used, or else the first.

    Returns
    -------
    ndarray of bool
        Of the labels' shape.

    Raises
    ------
    ValueError
        If it is not one volume, a head's orientation is not known, or no brain is found.
    ImportError
        If a head is given and the ``brain`` extra is not installed.
    """
    scan = as_image(image).t1_weighted()
    steps, volume = scan_steps(scan), first_volume(scan)
    mask = _of_stripped_scan(volume, steps)
    if mask is None:
        mask = _of_head(volume, scan.affine)
    return np.ascontiguousarray(scan.layout.restore(mask.reshape(scan.layout.series_shape + mask.shape)))


def _of_stripped_scan(volume: np.ndarray, steps: np.ndarray) -> np.ndarray | None:
    """None for a head, even if the air around it was set to 0."""
    inside = np.isfinite(volume) & (volume != 0)
    if not inside.any():
        raise ValueError("the scan is blank")
    is_small = inside.mean() < 1 - _LEAST_BLANK and inside.sum() * steps.prod() / 1000 < LARGEST_BRAIN
    return filled(inside) if is_small and not has_skull(volume, steps) else None


def _of_head(volume: np.ndarray, affine: np.ndarray | None) -> np.ndarray:
    """deepbet was trained on arrays whose axes run to the right, to the front and upwards."""
    if affine is None:
        problem = "the scan does not say how it is oriented, which brain extraction needs"
        raise ValueError(Message(f"{problem}; convert it to NIfTI from its DICOM files", _OWN_MASK))
    directions = affine[:3, 2::-1] / np.linalg.norm(affine[:3, 2::-1], axis=0)  # Of Z, Y and X.
    anatomical, order = scipy.optimize.linear_sum_assignment(np.abs(directions), maximize=True)
    backwards = tuple(np.flatnonzero(directions[anatomical, order] < 0).tolist())
    upright = np.flip(volume.transpose(order), backwards).astype(np.float32, order="C")
    with _ONE_AT_A_TIME:
        extractor = _extractor()
        try:
            mask = extractor.postprocess(
                extractor.run_model(np.nan_to_num(upright, posinf=0, neginf=0)) > 0.5
            )
        except (AssertionError, ValueError) as error:
            raise ValueError(Message("no brain was found in the scan", _OWN_MASK)) from error
    return np.flip(np.asarray(mask, bool), backwards).transpose(np.argsort(order))


@functools.cache
def _extractor() -> Any:
    try:
        from deepbet import BrainExtraction
    except ImportError as error:
        problem = 'brain extraction needs the `brain` extra, which pip install ".[brain]" adds in a checkout'
        raise ImportError(Message(problem, _OWN_MASK)) from error
    return BrainExtraction(no_gpu=True)  # A few seconds, and the same mask with or without a GPU.
