"""From a class to its objects, and from those to cells and spots."""

from .filters import filter_objects
from .growing import grow_objects
from .polarity import object_class, vote_object_class
from .splitting import SPLIT_PARAMETERS, find_cells, split_objects
from .spots import find_spots

__all__ = [
    "SPLIT_PARAMETERS",
    "filter_objects",
    "find_cells",
    "find_spots",
    "grow_objects",
    "object_class",
    "split_objects",
    "vote_object_class",
]
