"""What a solid fill around the subject, as from skull stripping, means to a model."""

import numpy as np

from ..learning.sampling import FrameSample, FrameSampler
from ..model import Model

_PRESENT = 0.01  # A class with a smaller share of the subject is absent from it.


def sample_for_model(sampler: FrameSampler, model: Model) -> FrameSample | None:
    """A frame's sample, without its fill if this model takes a fill to be outside the subject.

    In the model's own images a fill was a ``"class"``, ``"unseen"``, or ``"outside"``, as with any mask.
    """
    meaning = model.described.get("fill", "class")
    if meaning == "class":
        return sampler.whole
    fill, subject = sampler.fill_and_subject()
    if fill is None or meaning == "outside" or subject is None:
        return subject
    # The model's images had no outside. So if the class most like the fill is absent, the fill is that class.
    centers = model.reference.match(subject.statistics).undo(model.centers)
    values = np.vstack([fill, subject.statistics[:, 0].T])
    nearest = np.linalg.norm(values[:, None] - centers, axis=2).argmin(axis=1)
    return subject if np.mean(nearest[1:] == nearest[0]) >= _PRESENT else sampler.whole


def has_every_class(ndim: int, classes: int, *, outlined: bool) -> bool:
    """A volume of several tissues within a mask or a fill holds all of them, at whatever gain a scan has."""
    return outlined and ndim == 3 and classes > 2
