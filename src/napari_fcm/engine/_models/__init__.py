"""Finds classes, unaided or from strokes, and applies models: the steps of `segment` and `fit`."""
