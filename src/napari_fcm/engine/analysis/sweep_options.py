"""The options of a noise study: their defaults and their checks."""

from collections.abc import Iterable, Mapping
from typing import TypeAlias

from ..noise import NOISE_PARAMETERS
from ..parameters import Parameter, suggest
from .metrics import METRICS

#: Keywords of `add_noise`, each with one strength for all levels or with one for each level.
Noise: TypeAlias = Mapping[str, float | Iterable[float]]

REPEATS = Parameter(
    "repeats",
    int,
    5,
    "The number of noisy images at each level, each with its own seed.",
    1,
    1000,
    label="Repeats",
)
SEED = Parameter(
    "seed", int, 0, "The seed of the first repeat. The next repeats count up from it.", 0, label="Seed"
)
STUDY_METRICS = ("accuracy", "dice", "sensitivity", "hd95", "partition_coefficient", "partition_entropy")


def noise_levels(noise: Noise) -> tuple[list[dict[str, float]], list[str]]:
    """The strengths at each level, and the kinds that vary. If none does, the first stands for them."""
    declared = {parameter.name: parameter for parameter in NOISE_PARAMETERS}
    strengths = {}
    for kind, values in noise.items():
        if kind not in declared:
            raise ValueError(f"there is no noise {kind!r}. {suggest(kind, declared)}")
        several = values if isinstance(values, Iterable) else [values]
        strengths[kind] = [declared[kind].check(value) for value in several]
    if not strengths or not all(strengths.values()):
        raise ValueError("a sweep needs at least one noise level")
    lengths = {kind: len(values) for kind, values in strengths.items() if len(values) > 1}
    if len(set(lengths.values())) > 1:
        counts = " and ".join(f"{kind} has {length}" for kind, length in lengths.items())
        raise ValueError(f"kinds of noise that rise together need the same number of levels, but {counts}")
    varied = [kind for kind in lengths if len(set(strengths[kind])) > 1] or list(strengths)[:1]
    levels = [
        {kind: strengths[kind][level if kind in lengths else 0] for kind in (*varied, *strengths)}
        for level in range(max(lengths.values(), default=1))
    ]
    return levels, varied


def check_metrics(metrics: str | Iterable[str]) -> list[str]:
    """The names of the metrics, each once. A study can have all that give a number."""
    known = [name for name in METRICS if name != "confusion"]
    names = list(dict.fromkeys([metrics] if isinstance(metrics, str) else metrics))
    if names == ["all"]:
        return known
    if not names:
        raise ValueError("a sweep needs at least one metric")
    for name in names:
        if name not in known:
            raise ValueError(f"a sweep has no metric {name!r}. {suggest(name, known)}")
    return names
