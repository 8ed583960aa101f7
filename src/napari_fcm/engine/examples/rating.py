"""Rates how likely each candidate is to be one whole object."""

import numpy as np

from ..outlines import TRAITS, Traits
from .candidates import Candidates


def rate(candidates: Candidates, measures: dict[str, np.ndarray], traits: Traits) -> np.ndarray:
    """From 0 to 1."""
    one, other, overlap = candidates.overlaps()
    agreement = np.zeros(candidates.ways.shape)
    np.maximum.at(agreement, one, overlap[:, None] * candidates.ways[other])
    votes = (traits.merits + 0.01) ** 4
    odd = (np.transpose([measures[name] for name in TRAITS]) - traits.middle) / traits.spread
    return agreement**2 @ votes / votes.sum() / (1 + (odd[:, :2] ** 2).sum(axis=1) / 30)
