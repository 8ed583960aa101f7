"""The solvers that methods are built from. They load on first use, because they import numba."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
