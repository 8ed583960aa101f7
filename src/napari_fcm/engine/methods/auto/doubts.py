"""The warnings of `auto`, each with what the user can try."""

from ...messages import Message, Remedy
from .classes import Classes
from .hints import Hints

UNCLEAR = 0.25  # A rating. Below it, the classes are expected to overlap true ones by less than two thirds.

EMPTY = (
    "the image holds only noise and uneven light, so it is one class; "
    "turn detect_empty off to divide it all the same"
)
SURROUND = "the blank around the subject takes a class; if all classes are meant for the subject, give a mask"
_CHECK = ", so check the result, and paint a few strokes if no hint helps"
_FIND = Remedy("find", "to say whether the objects are bright or dark")
_DIAMETER = Remedy("diameter", "to say how wide the objects are")
_SENSITIVITY = Remedy("sensitivity", "to find more or less", example="0.3")
_CENTERS = Remedy("centers", "to say at which intensities the classes lie")


def doubts(classes: Classes, hints: Hints) -> tuple[str, ...]:
    """A warning if the classes that were found are doubtful, which names the hints that are still left."""
    if (division := classes.division) is None:
        return ()
    left = [_FIND] * (not hints.polarity) + [_DIAMETER] * (not hints.diameter)
    if division.rating < UNCLEAR:
        problem = f"the classes are not clear in this image{_CHECK}"
        return (Message(problem, *((left or [_SENSITIVITY]) if len(classes.means) == 2 else [_CENTERS])),)
    if division.has_rival and len(left) == 2:
        problem = f"a quite different division fits about as well{_CHECK}"
        return (Message(problem, *left),)
    return ()
