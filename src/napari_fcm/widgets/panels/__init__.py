"""The widgets in napari's menu."""
