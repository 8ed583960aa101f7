"""Patterns that pick files by their paths, and read fields such as the well or the channel from them."""

import re
from pathlib import Path

from ..io.paths import composed

_TOKENS = re.compile(r"(\{[^{}]*\}|\*\*/|\*+|\?|\[!?[^\]/]+\])")


class Pattern:
    """The end of a path, with wildcards as in a shell, and fields such as ``{well}`` or ``{channel:T1|T2}``.

    Capital and small letters match each other, as do the two ways to store an accent.

    Examples
    --------
    >>> Pattern("{condition}/*_{well}_{channel}.tif").fields(Path("data/drug_1/run_2_B03_GFP.tif"))
    {'condition': 'drug_1', 'well': 'B03', 'channel': 'GFP'}
    """

    def __init__(self, text: str) -> None:
        self.text = text
        self._parts = _TOKENS.split(composed(text).replace("\\", "/").removeprefix("./").rstrip("/"))
        if any("{" in part or "}" in part for part in self._parts[::2]):
            raise ValueError(f"the pattern {text!r} has a brace without its partner")
        #: Each field's permitted values, if it lists them.
        self.choices: dict[str, list[str]] = {}
        for part in self._parts[1::2]:
            if part.startswith("{"):
                name, _, listed = part[1:-1].partition(":")
                if not name.isidentifier():
                    raise ValueError(f"{part} in the pattern is not a field such as {{well}}")
                self.choices.setdefault(name, listed.split("|") if listed else [])
        self.has_folders = "/" in "".join(self._parts)
        # The strictest reading comes first, so the case of a letter counts where it tells two fields apart.
        self._readings = [
            [self._compile(wide, end, case) for end in ("", "?")]
            for case in (re.NOFLAG, re.IGNORECASE)
            for wide in (False, True)
        ]

    def _compile(self, wide: bool, end: str, case: re.RegexFlag) -> re.Pattern[str]:
        """`wide` lets fields hold underscores. With an `end` of "?", each part takes as little as it can."""
        pieces, seen = [], set()
        for index, part in enumerate(self._parts):
            name = part[1:-1].partition(":")[0]
            if index % 2 == 0:
                pieces.append(re.escape(part))
            elif part.startswith("["):
                members = re.sub(r"([\\^\[])", r"\\\1", part[1:-1].removeprefix("!"))
                pieces.append(f"[{'^/' * part.startswith('[!')}{members}]")
            elif not part.startswith("{"):
                pieces.append({"**/": f"(?:[^/]+/)*{end}", "?": "[^/]"}.get(part, f"[^/]*{end}"))
            elif name in seen:
                pieces.append(f"(?P={name})")
            else:
                seen.add(name)
                whole = self._parts[index - 1][-1:] in "/" and self._parts[index + 1][:1] == "/"
                whole = whole and (index == 1 or self._parts[index - 1] != "")
                anything = f"[^/]+{end}" if whole or (wide and name != "channel") else f"[^/_]+{end}"
                pieces.append(f"(?P<{name}>{'|'.join(map(re.escape, self.choices[name])) or anything})")
        try:
            return re.compile(f"(?:.*/)?{''.join(pieces)}", re.DOTALL | case)
        except re.error as error:
            raise ValueError(f"the pattern {self.text!r} cannot be read: {error.msg}") from None

    def matches(self, path: Path) -> bool:
        return self._readings[-1][0].fullmatch(_text(path)) is not None

    def fields(self, path: Path) -> dict[str, str] | None:
        """The values of the fields, or None if the path does not match.

        Underscores part the fields of a name, unless it matches only with one inside a field.
        """
        text = _text(path)
        for most, least in self._readings:
            if first := most.fullmatch(text):
                one, other = first.groupdict(), (least.fullmatch(text) or first).groupdict()
                if name := next((name for name in one if one[name] != other[name]), None):
                    raise ValueError(
                        f"{{{name}}} could be {one[name]!r} or {other[name]!r} in {path.name}: "
                        "spell out more of the name in the pattern"
                    )
                return {name: self._as_listed(name, value) for name, value in one.items()}
        return None

    def _as_listed(self, name: str, value: str) -> str:
        alike = [choice for choice in self.choices[name] if choice.casefold() == value.casefold()]
        return value if value in alike or not alike else alike[0]

    def without(self, field: str, path: Path) -> Path:
        """A matching path with a field cut out: the same for all files that differ only in that field."""
        text = _text(path)
        found = next(match for most, _ in self._readings if (match := most.fullmatch(text)))
        start, stop = found.span(field)
        repeats = sum(part[1:-1].partition(":")[0] == field for part in self._parts[1::2]) - 1
        cut = Path(text[:start] + "".join(text[stop:].rsplit(found[field], repeats)))
        return cut.with_suffix(cut.suffix.lower())


def _text(path: Path) -> str:
    return composed(path.absolute().as_posix())
