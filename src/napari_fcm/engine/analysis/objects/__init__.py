"""From a class to its objects, and from those to cells and spots."""

from .background import object_class
from .growing import grow_objects
from .splitting import SPLIT_PARAMETERS, split_objects
from .spots import find_spots

__all__ = ["SPLIT_PARAMETERS", "find_spots", "grow_objects", "object_class", "split_objects"]
