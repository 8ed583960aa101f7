"""Scores of a segmentation, with or without a reference."""

from .comparison import IGNORE, disagreement
from .objects import OBJECT_SCORES
from .scores import CLASS_SCORES, DISTANCES, METRICS, evaluate
from .titles import TITLES, score_title
