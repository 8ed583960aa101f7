"""Tables of sizes, shapes and intensities, for each class or object of each frame."""

from .classes import measure_classes
from .columns import length_power
from .objects import MEASURE_PARAMETERS, measure_objects

__all__ = ["MEASURE_PARAMETERS", "length_power", "measure_classes", "measure_objects"]
