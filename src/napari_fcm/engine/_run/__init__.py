"""Fitting and applying a model, in memory and on dask."""
