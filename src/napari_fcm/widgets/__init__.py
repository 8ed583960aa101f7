"""The napari plugin: layers in, layers out. Each widget is its own module, which napari imports on demand."""
