"""`Specimen`, the name by which scripts written for 0.2 know `napari_fcm.engine.Image`."""

from ..engine.image import Image

Specimen = Image
