"""The registry of methods. Each module in this package registers its own with `base.method`."""

import importlib
import pkgutil
from collections.abc import Mapping
from types import MappingProxyType
from typing import Any

from ..parameters import N_CLUSTERS, check_parameters, suggest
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


def check_request(
    n_clusters: int | str | None, method: str, parameters: Mapping[str, Any]
) -> tuple[Method, dict[str, Any], int | None]:
    """The method, all of its parameters, and the number of classes, or None if no number was given."""
    declared = get_method(method)
    settings = check_parameters(declared.parameters, parameters, f"method {method!r}")
    if isinstance(n_clusters, str) and n_clusters != "auto":
        raise ValueError(f"n_clusters must be an integer or 'auto', not {n_clusters!r}")
    return declared, settings, None if isinstance(n_clusters, str | None) else N_CLUSTERS.check(n_clusters)
