"""Segments an image with a model."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from .._run.backends import open_run
from .._run.base import Outputs
from .._run.pipeline import Plan
from ..image import Image
from ..learning.sampling import FrameSampler
from ..methods import get_method
from ..model import EXAMPLES, STROKES, Model
from ..result import Segmentation
from ..solvers.base import Fit
from .channels import model_channels, select, substitutions
from .fills import has_every_class, sample_for_model
from .review import review
from .taught_run import TaughtRun

_FAINT = (
    "the image has far less contrast than the model's, so dim objects may be missed; "
    "unless it is empty, segment it without the model"
)


def apply_model(
    image: Image,
    model: Model,
    notes: tuple[str, ...] = (),
    taught: Callable[[Image, Model], Outputs] = TaughtRun,
) -> Segmentation:
    """`notes` are warnings that the result is to repeat. `taught` runs a model from strokes or examples."""
    channels = model_channels(image, model)
    used = select(image, channels)
    if image.priors is not None and image.priors.shape[0] != model.n_clusters:
        raise ValueError(
            f"priors has {image.priors.shape[0]} maps, but the classes are {list(model.classes)}"
        )
    run: Outputs
    if model.method in (STROKES, EXAMPLES):
        run = taught(used, model)
        fits = run.fits
    else:
        run, fits = _run_method(used, model)
    notes += substitutions(model.channel_names, used) + review(fits, 0, model.parameters, image.layout)
    request = {"n_clusters": model.n_clusters, "method": model.method, "centers": None} | model.parameters
    if len(channels) < image.layout.n_channels and not image.is_grey:  # The other channels play no part.
        image, channels = used, list(range(len(channels)))
    return Segmentation(image, channels, run, model.classes, model.names, model, request, notes)


def _run_method(image: Image, model: Model) -> tuple[Outputs, list[Fit | None]]:
    """Run the model's method from its centres. The fits that come with the run warn of a faint frame."""
    centers, faint = _centers_in_image(image, model)
    method, colour = get_method(model.method), image.layout.is_colour
    run = open_run(image, model.n_clusters)
    parameters = image.suited(model.parameters)
    run.fit(Plan(method, parameters, model.n_clusters, image.geometry, colour, model.described), centers)
    return run, [
        replace(fit, warnings=(*fit.warnings, _FAINT)) if fit and is_faint else fit
        for fit, is_faint in zip(run.fits, faint, strict=True)
    ]


def _centers_in_image(image: Image, model: Model) -> tuple[np.ndarray, list[bool]]:
    """The model's (T..., c, C) centres in the units of each frame, and whether each is too faint for them."""
    centers = np.zeros(image.layout.series_shape + model.centers.shape)
    faint = [False] * len(image.frame_indices)
    for number, t in enumerate(image.frame_indices):
        if sample := sample_for_model(FrameSampler(image, t, image.geometry.steps), model):
            outlined = bool(sample.fill) or image.mask is not None
            complete = has_every_class(model.ndim, model.n_clusters, outlined=outlined)
            scaling = model.reference.match(sample.statistics, complete=complete)
            centers[t] = scaling.undo(model.centers)
            faint[number] = model.reference.is_faint(sample.statistics, scaling, model.centers)
    return centers, faint
