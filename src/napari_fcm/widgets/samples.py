"""The engine's synthetic samples, for napari's File menu. `samples:<name>` opens one."""

from collections.abc import Callable
from functools import partial

import napari
from napari.types import FullLayerData

from ..engine.samples import SAMPLES


def sample_layers(name: str, *, noisy: bool = True) -> list[FullLayerData]:
    """A sample's image, with its true classes and any mask hidden beneath it."""
    if napari.current_viewer() is not None:  # Whoever opens a sample is about to segment it.
        from .warmup import compile_ahead

        compile_ahead()
    sample = SAMPLES[name](noisy=noisy)
    name = name if noisy else f"clean {name}"
    letters = sample.axes.replace("C", "")
    steps = iter(sample.spacing or ())
    place = {
        "axis_labels": tuple(letters.lower()),
        "scale": [1 if letter == "T" else next(steps, 1) for letter in letters],
        "units": [sample.unit if sample.unit and letter != "T" else "pixel" for letter in letters],
    }
    hidden = {"truth": sample.truth, "mask": sample.mask}
    return [
        *(
            (data, {"name": f"{name} {kind}", "visible": False, **place}, "labels")
            for kind, data in hidden.items()
            if data is not None
        ),
        (sample.image, {"name": name, "rgb": "C" in sample.axes, **place}, "image"),
    ]


def clean_phantom() -> list[FullLayerData]:
    """The phantom without its noise, to add noise to."""
    return sample_layers("phantom", noisy=False)


def __getattr__(name: str) -> Callable[[], list[FullLayerData]]:
    if name not in SAMPLES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return partial(sample_layers, name)
