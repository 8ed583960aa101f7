"""A batch's advice names the command's options. This gives it in terms of the widgets."""

import re

#: The options that the Batch widget has a field for.
_FIELDS = {
    "--bids": "BIDS",
    "--out": "folder for Results",
    "--pattern": "a pattern in File names",
    "--mask": "Masks",
    "--no-mask": "tick Run without masks",
    "--priors": "Prior maps",
    "--recursive": "Search subfolders",
    "--overwrite": "a tick in Replace other results",
}
#: What to do in place of a clause that names any other. The first that it names counts.
_INSTEAD = {
    "--channel": "choose a Channel in Segment, and repeat that result",
    "--channel-names": "name them under Measurements in Split objects, and repeat that result",
    "--object-class": "type the Class in Split objects and repeat that result, or run such images apart",
    "--spacing": "set the scale and units of one such layer, and repeat its result",
    "--axes": "set the axes of one such image in Segment, and repeat that result",
}
_OPTION = re.compile(r"(?<![^\s(])--[a-z-]+")


def _split(message: str) -> tuple[str, str, str]:
    """The message up to its last clause, the punctuation, and that clause."""
    found = re.fullmatch(r"(.*)([:;] )(.*)", message, re.DOTALL)
    return (found[1], found[2], found[3]) if found else (message, "", "")


def without_options(message: str) -> str:
    """The message without any advice for the command, for a widget that works on layers."""
    fact, _, advice = _split(message)
    return fact if set(_OPTION.findall(advice)) & {*_FIELDS, *_INSTEAD} else message


def for_batch_widget(message: str) -> str:
    fact, stop, advice = _split(message)
    options = _OPTION.findall(advice)
    if instead := next(filter(None, map(_INSTEAD.get, options)), None):
        advice = instead + ", or join files by a pattern in File names" * ("--pattern" in options)
    fact = re.sub(r"(?<![^\s(])--(?=[a-z-]+ was )", "", fact)  # As in: (--channel was 0, now 1)
    return _OPTION.sub(lambda option: _FIELDS.get(option[0], option[0]), fact + stop + advice)
