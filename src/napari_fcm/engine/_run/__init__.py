"""Fitting and applying a fit, in memory and on dask."""
