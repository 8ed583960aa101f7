"""From images and settings to labels, objects and tables: the steps that the viewer and the command share."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
