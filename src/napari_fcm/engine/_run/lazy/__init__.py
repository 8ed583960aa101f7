"""Images larger than memory, on dask: one fit for each frame, applied lazily to blocks with halos."""

from .run import LazyRun
