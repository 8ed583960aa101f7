"""Finds an image's channels by their names."""

from collections.abc import Sequence

from .messages import Message, Remedy


def find_name(name: str, names: Sequence[str]) -> int | None:
    """The place of `name` among `names`. Its case matters only if that is all that tells two names apart."""
    if name in names:
        return names.index(name)
    folded = [each.casefold() for each in names]
    return folded.index(name.casefold()) if folded.count(name.casefold()) == 1 else None


def match_names(wanted: Sequence[str], names: Sequence[str], *, in_order: bool = False) -> list[int]:
    """For each of a model's `wanted` channels, its place among an image's channel `names`.

    Equal names match. If one channel is then left on each side, those two match. If more are left, they are
    paired only if the user has put them `in_order`.

    Examples
    --------
    >>> match_names(["DAPI", "GFP"], ["EGFP", "dapi"])
    [1, 0]
    """
    found = {name: names.index(name) for name in wanted if name in names}
    for name in wanted:
        if (number := find_name(name, names)) is not None and number not in found.values():
            found[name] = number
    missing = [name for name in wanted if name not in found]
    spare = [number for number in range(len(names)) if number not in found.values()]
    if missing and (len(missing) != len(spare) or (len(missing) > 1 and not in_order)):
        problem = (
            f"the model needs the channels {', '.join(wanted)}, and the image has {', '.join(names)}, "
            f"so it is not known which is {' and which is '.join(missing)}"
        )
        raise ValueError(Message(problem, Remedy("channel_names", "to name them as the model does")))
    found |= dict(zip(missing, spare, strict=False))
    return [found[name] for name in wanted]
