"""Axes, geometry, the intensity scale, and the flat frame that kernels read."""
