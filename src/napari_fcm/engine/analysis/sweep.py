"""How each method's accuracy falls as noise rises."""

import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from .._arrays.axes import Layout
from .._arrays.inputs import is_masked
from .._arrays.named import aligned, described
from .._arrays.slabs import as_array
from ..image import Image
from ..methods import get_method
from ..noise import NOISE_PARAMETERS, add_noise
from ..parameters import check_parameters, suggest
from ..segmentation import segment
from .metrics import evaluate
from .metrics.comparison import like_labels


def noise_sweep(
    image: Any,
    truth: Any,
    methods: Iterable[str] | Mapping[str, Mapping[str, Any]],
    *,
    noise: str = "gaussian_var",
    levels: Iterable[float],
    n_clusters: int | str,
    mask: Any = None,
    axes: str | None = None,
    spacing: Sequence[float] | None = None,
    rng: int | np.random.Generator | None = 0,
    progress: Callable[[float], object] | None = None,
) -> dict[str, np.ndarray]:
    """Add noise at each level, segment with each method, and score each result against the truth.

    Every method gets the same noisy image, and every level the same seed.

    Parameters
    ----------
    image : array
        Clean, or as clean as there is.
    truth : array
        Reference labels, as in `evaluate`.
    methods : list of str, or dict
        Names from `METHODS`, or a dict from each name to its parameters.
    noise : str
        The keyword of `add_noise` to vary.
    levels : list of float
        Its values.
    n_clusters, mask, axes, spacing
        As in `segment`.
    rng : int or numpy.random.Generator
        The seed of the noise.
    progress : callable, optional
        Called with the fraction done. It may raise to cancel.

    Returns
    -------
    dict of ndarray
        The columns ``method``, ``noise``, ``level``, ``accuracy``, ``ari``, ``dice`` (the mean over the
        classes), ``n_iter`` (the most in any frame) and ``seconds``, with one row for each level and method.

    Examples
    --------
    >>> from napari_fcm.engine.samples import phantom
    >>> image, truth, *_ = phantom(noisy=False)
    >>> table = noise_sweep(image, truth, ["fcm"], levels=[0, 0.03], n_clusters=4)
    >>> (table["accuracy"] > 0.9).tolist()
    [True, False]
    """
    if not isinstance(methods, Mapping):
        methods = {name: {} for name in ([methods] if isinstance(methods, str) else methods)}
    # Everything is checked before the first run, so that a slip does not surface minutes in.
    for name, parameters in methods.items():
        check_parameters(get_method(name).parameters, parameters, name)
    kinds = {parameter.name: parameter for parameter in NOISE_PARAMETERS}
    if noise not in kinds:
        raise ValueError(f"there is no noise {noise!r}. {suggest(noise, kinds)}")
    levels = [kinds[noise].check(level) for level in levels]
    if not methods or not levels:
        raise ValueError("a sweep needs at least one method and one noise level")
    axes, spacing = described(image, axes, spacing)
    mask = image.mask if mask is None and isinstance(image, Image) else mask
    truth, mask = aligned(truth, image, "truth"), aligned(mask, image, "mask")
    image = image if is_masked(image) else np.asarray(as_array(image, "image"))
    truth = like_labels(truth, np.broadcast_to(0, Layout.of(image.shape, axes).label_shape), "truth")
    seed = int(rng) if isinstance(rng, int | np.integer) else int(np.random.default_rng(rng).integers(2**63))
    rows: list[tuple[Any, ...]] = []
    runs = len(levels) * len(methods)

    def report(fraction: float) -> None:
        if progress is not None:
            progress((len(rows) + fraction) / runs)

    for level in levels:
        noisy = add_noise(image, axes=axes, rng=seed, **{noise: level})
        for name, parameters in methods.items():
            start = time.perf_counter()
            result = segment(
                noisy, n_clusters, name, mask=mask, axes=axes, spacing=spacing, progress=report, **parameters
            )
            seconds = time.perf_counter() - start
            scores = evaluate(result, truth, mask=mask)
            quality = scores["accuracy"], scores["ari"], scores["dice"].mean()
            rows.append((name, noise, level, *quality, np.max(result.n_iter), seconds))
    names = ("method", "noise", "level", "accuracy", "ari", "dice", "n_iter", "seconds")
    return {name: np.array(column) for name, column in zip(names, zip(*rows, strict=True), strict=True)}
