"""The small networks of `auto`, which scripts in `benchmarks/` fit to generated scenes."""

import functools
from pathlib import Path

import numpy as np

FOLDER = Path(__file__).with_name("weights")


@functools.cache
def network(name: str) -> list[np.ndarray]:
    """Each layer's matrix, whose last column is the bias."""
    with np.load(FOLDER / f"{name}.npz") as layers:
        return [np.ascontiguousarray(layers[key], np.float32) for key in layers.files]
