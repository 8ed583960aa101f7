"""Multiscale features of an image, computed a tile at a time from a Gaussian pyramid."""
