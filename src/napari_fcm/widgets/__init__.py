"""The napari plugin. napari imports each of its parts only when it is needed.

Imports point one way: `panels` (the widgets in the menu) use `controls` (the fields, tables and plots that
they share), which use `layers` (from layers to arrays, and from results to layers).
"""
