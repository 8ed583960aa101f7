"""Scores of a segmentation, with or without a reference."""

from .comparison import disagreement
from .scores import METRICS, evaluate

__all__ = ["METRICS", "disagreement", "evaluate"]
