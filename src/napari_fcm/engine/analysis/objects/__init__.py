"""Separates touching objects."""

from .splitting import SPLIT_PARAMETERS, split_objects

__all__ = ["SPLIT_PARAMETERS", "split_objects"]
