"""Noise-robust fuzzy c-means segmentation. Scripts use `napari_fcm.engine`."""

__version__ = "0.2.1"
