from .specimen import Specimen as Specimen
from .steps import Analysis as Analysis
from .steps import analyse as analyse
from .steps import class_table as class_table
from .steps import classify as classify
from .steps import find_objects as find_objects
from .steps import object_table as object_table
