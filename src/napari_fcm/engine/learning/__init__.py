"""Semi-supervised fuzzy c-means on multiscale features: classes learned from strokes."""
