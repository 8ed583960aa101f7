from .settings import load_settings as load_settings
from .settings import save_settings as save_settings
from .tables import write_csv as write_csv
