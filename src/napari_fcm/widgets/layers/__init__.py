"""From napari's layers to the engine's images, and from results back to layers. There are no widgets here."""
