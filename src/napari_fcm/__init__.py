"""Noise-robust fuzzy c-means segmentation. Scripts use `napari_fcm.engine`."""
