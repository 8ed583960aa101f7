"""What tables and figures call the scores."""

from collections.abc import Mapping

from .scores import CLASS_SCORES, DISTANCES

#: Each score that can be given as one number, in the order in which tables list them.
TITLES = {
    "object_f1": "object F1",
    "object_precision": "object precision",
    "object_recall": "object recall",
    "splits": "splits",
    "merges": "merges",
    "true_objects": "reference objects",
    "found_objects": "objects",
    "accuracy": "accuracy",
    "ari": "adjusted Rand",
    "dice": "Dice",
    "jaccard": "Jaccard",
    "sensitivity": "sensitivity",
    "hd95": "HD95",
    "pri": "PRI",
    "bde": "BDE",
    "mae": "MAE",
    "partition_coefficient": "partition coefficient",
    "partition_entropy": "partition entropy",
    "xie_beni": "Xie–Beni",
    "calinski_harabasz": "Calinski–Harabasz",
    "davies_bouldin": "Davies–Bouldin",
    "silhouette": "silhouette",
}


def score_title(score: str, unit: str | None = None, class_names: Mapping[int, str] | None = None) -> str:
    """The title of a metric, or of its value for one class. Distances are given with their `unit`.

    Examples
    --------
    >>> score_title("dice"), score_title("hd95_2", "mm", {2: "grey matter"})
    ('mean Dice', 'HD95, grey matter (mm)')
    """
    if score in TITLES:
        metric, title = score, "mean " * (score in CLASS_SCORES) + TITLES[score]
    else:
        metric, _, value = score.rpartition("_")
        title = f"{TITLES[metric]}, {(class_names or {}).get(int(value), f'class {value}')}"
    return f"{title} ({unit or 'px'})" if metric in DISTANCES else title
