"""The Segment widget, with its strokes, preview and histogram."""
