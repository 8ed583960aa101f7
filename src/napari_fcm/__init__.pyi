from .engine import Canvas as Canvas
from .engine import Examples as Examples
from .engine import Image as Image
from .engine import Model as Model
from .engine import Segmentation as Segmentation
from .engine import SegmentationWarning as SegmentationWarning
from .engine import Strokes as Strokes
from .engine import add_noise as add_noise
from .engine import evaluate as evaluate
from .engine import extract_brain as extract_brain
from .engine import find_spots as find_spots
from .engine import fit as fit
from .engine import grow_objects as grow_objects
from .engine import measure_classes as measure_classes
from .engine import measure_objects as measure_objects
from .engine import segment as segment
from .engine import split_objects as split_objects
from .io import load_model as load_model
from .io import read_image as read_image
from .io import save_model as save_model
from .io import write_image as write_image

__version__: str
