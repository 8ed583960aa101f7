"""Files to and from arrays with their axes and geometry. Each format's library loads on first use."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
