"""The records in which a noise study returns its results."""

from typing import NamedTuple

from ..image import Image
from ..types import Labels, Table


class Example(NamedTuple):
    """One noisy image, and each method's result for it, by the method's label.

    `matches` gives, for each label in a result, the class of the reference that it was matched with.
    """

    noisy: Image
    labels: dict[str, Labels]
    scores: dict[str, dict[str, float]]
    matches: dict[str, dict[int, int]]


class StudyResults(NamedTuple):
    """What `NoiseStudy.run` returns.

    Attributes
    ----------
    runs : dict of ndarray
        A row for each level, seed and method. The columns are ``method``, ``noise`` and ``level`` (the first
        kind that varies, and its strength), each kind's strength, ``seed``, the `NoiseStudy.scores`,
        ``n_iter`` (the most in any frame) and ``seconds``.
    summary : dict of ndarray
        A row for each level and method. ``runs`` counts the seeds, and each score has two columns, as in
        ``dice_mean`` and ``dice_sd``.
    examples : list of Example
        One for each level, from the first seed.
    warnings : tuple of str
    """

    runs: Table
    summary: Table
    examples: list[Example]
    warnings: tuple[str, ...]
