from .formats import read_image as read_image
from .formats import write_image as write_image
from .grids import read_labels as read_labels
from .image import Axis as Axis
from .image import ImageFile as ImageFile
from .settings import load_settings as load_settings
from .settings import save_settings as save_settings
from .tables import write_csv as write_csv
