"""The registry of methods. Each module in this package registers its own with `base.method`."""

import importlib
import pkgutil
from collections.abc import Mapping
from types import MappingProxyType

from ..parameters import suggest
from .base import REGISTRY, Method

for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")

DEFAULT_METHOD = "auto"

METHODS: Mapping[str, str] = MappingProxyType(
    {
        name: REGISTRY[name].summary
        for name in sorted(REGISTRY, key=lambda name: (name != DEFAULT_METHOD, name))
    }
)
"""Each method's name and one-line description, the default first."""


def get_method(name: str) -> Method:
    """The declaration of a method: its title, summary and parameters.

    Examples
    --------
    >>> [parameter.name for parameter in get_method("enfcm").parameters][:3]
    ['alpha', 'window', 'm']
    """
    if not isinstance(name, str) or name not in REGISTRY:
        raise ValueError(f"unknown method {name!r}. {suggest(name, METHODS)}")
    return REGISTRY[name]
