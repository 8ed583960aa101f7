"""Scores of a segmentation, with or without a reference."""

from .comparison import IGNORE, disagreement
from .objects import OBJECT_SCORES
from .scores import METRICS, evaluate

__all__ = ["IGNORE", "METRICS", "OBJECT_SCORES", "disagreement", "evaluate"]
