"""Decides whether the objects of an experiment are its bright class or its dark one.

The gaps in a confluent well look like dark cells, so one image cannot always tell. The clearest images
decide for all images of their kind.
"""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from ..engine.messages import Message, Remedy, counted
from .records import Record

# Clarities, relative to that of the clearest image. Separate nuclei have a clarity of 0.8 to 0.97, while the
# gaps in a confluent well can reach 0.8.
_VOTES = 0.9  # An image that is this clear takes part in the decision.
_DISPUTES = 0.8  # One that is this clear is not overruled: it may really be of another kind.
_DECISIVE = ("n_clusters", "find", "--channel", "--model")  # Options that change what a class's number means.


class Polarity(NamedTuple):
    """The results whose objects are not the experiment's, by stem.

    Attributes
    ----------
    outvoted : dict
        Those that should be made again, each with the class to take.
    disputed : dict
        Those about which only the user can decide, each with the reason.
    """

    outvoted: dict[str, int]
    disputed: dict[str, str]


def decide_polarity(records: Mapping[str, Record]) -> Polarity:
    kinds: dict[str, dict[str, Record]] = {}
    for stem, record in records.items():
        if record.objects and not record.objects["classes"] and len(record.object_classes) == 1:
            channels = [name for name in record.tables["measurements"] if name.startswith("mean_intensity")]
            kinds.setdefault(str([*map(record.request.get, _DECISIVE), channels]), {})[stem] = record
    polarity = Polarity({}, {})
    for alike in kinds.values():
        votes = {stem: record.vote or (record.object_classes[0], 1.0) for stem, record in alike.items()}
        best = max(clarity for _, clarity in votes.values())
        clear = {stem: number for stem, (number, clarity) in votes.items() if clarity >= _VOTES * best}
        # Where each image counts its own classes, the brightest has no one number.
        is_dark, most = Counter(number == 1 for number in clear.values()).most_common(1)[0]
        chosen = Counter(n for n in clear.values() if (n == 1) == is_dark).most_common(1)[0][0]
        for stem, record in alike.items():
            if 2 * most == len(clear):
                polarity.disputed[stem] = _question(record, "the clearest images do not agree on that", "N")
            elif votes[stem][1] >= _DISPUTES * best and (votes[stem][0] == 1) != is_dark:
                others = sum((number == 1) == is_dark for number, _ in votes.values())
                unlike = f"unlike those of {counted(others, 'other image')}"
                polarity.disputed[stem] = _question(record, unlike, str(chosen))
            elif (record.object_classes[0] == 1) != is_dark:
                polarity.outvoted[stem] = chosen
    return polarity


def _question(record: Record, others: str, number: str) -> Message:
    count = record.request.get("n_clusters")
    # An object class alone would also change the default number of classes.
    along = (*[Remedy("clusters", value=str(count))] * isinstance(count, int), Remedy("overwrite"))
    own = record.vote[0] if record.vote else record.object_classes[0]
    return Message(
        f"its objects seem to be class {own}, {others}, so they are left out of the tables",
        Remedy("object_class", value=number, along=along),
        Remedy("out", "with another folder for images of another kind"),
    )
