"""Segments an image with a method alone: without strokes and without a model."""

import functools
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from .._arrays.inputs import check_centers
from .._compute.progress import stage
from .._run.backends import open_run
from .._run.class_count import count_classes
from .._run.pipeline import Plan
from ..image import Image
from ..methods import check_request
from ..model import Names, class_names
from ..parameters import N_CLUSTERS
from ..result import Segmentation
from ..types import ArrayLike
from .channels import own_channels, select
from .pooling import model_of_run
from .review import review


def segment_unaided(
    image: Image,
    n_clusters: int | str | None,
    method: str,
    parameters: Mapping[str, Any],
    centers: ArrayLike = None,
    names: Names = None,
) -> Segmentation:
    """`n_clusters` is None if the user gave none. Any `centers` or priors then give the number."""
    declared, settings, count = check_request(n_clusters, method, parameters)
    settings = image.suited(settings)
    channels, starts = _channels_and_starts(image, centers)
    used = select(image, channels)
    for name, given in {
        "centers": starts is not None and starts.shape[-2],
        "priors": image.priors is not None and image.priors.shape[0],
    }.items():
        if given and count and given != count:
            raise ValueError(f"{name} has {given} classes, but n_clusters is {count}")
        count = replace(N_CLUSTERS, name=f"the number of {name}").check(given) if given else count
    counting = count is None and isinstance(n_clusters, str)
    plan = Plan(declared, settings, count or N_CLUSTERS.default, used.geometry, used.layout.is_colour)
    if counting:
        with stage(0, 0.2):
            plan = replace(plan, n_clusters=count_classes(used))
    classes = tuple(range(1, plan.n_clusters + 1))
    names = class_names(names, classes)
    run = open_run(used, plan.n_clusters)
    with stage(0.2 * counting, 1):
        run.fit(plan, starts)
    notes = review(run.fits, plan.n_clusters, settings, image.layout)
    request = {
        "n_clusters": "auto" if counting else plan.n_clusters,
        "method": method,
        "centers": None if centers is None else np.asarray(centers, float).tolist(),
    }
    model = functools.partial(model_of_run, used, plan, run.fits, notes)
    return Segmentation(image, channels, run, classes, names, model, request | settings, notes)


def _channels_and_starts(image: Image, centers: ArrayLike) -> tuple[list[int], np.ndarray | None]:
    """The channels to segment, and any `centers` as (T..., c, C) for those channels."""
    channels = own_channels(image)
    if centers is None:
        return channels, None
    try:
        starts = check_centers(centers, image.layout)
    except ValueError:  # A grey picture that was saved as RGB takes a grey image's centres too.
        return channels, check_centers(centers, select(image, channels).layout)
    if np.ptp(starts, axis=-1).any():  # Centres in colour need all the channels.
        channels = list(range(image.layout.n_channels))
    return channels, starts[..., channels]
