"""What a batch says while it runs, and its count of what it has done."""

from collections import Counter
from collections.abc import Callable, Sequence

from ..engine.messages import counted
from .records import Record

#: Takes a level (``"info"``, ``"warning"`` or ``"error"``) and a line.
Say = Callable[[str, str], object]

_REPEATS = 3  # One warning about more images is counted, so that it does not bury the others.


class Log:
    """`worded` turns a message into the text that is shown.

    Attributes
    ----------
    made : dict
        For each stem that has its result, whether it got it in this run.
    failures : dict
        For each other stem, the record with its error.
    """

    def __init__(self, total: int, say: Say, worded: Callable[[str], str]) -> None:
        self.made: dict[str, bool] = {}
        self.failures: dict[str, Record] = {}
        self.worded, self._say = worded, say
        self._done, self._total = 0, total
        self._warned: Counter[str] = Counter()

    def say(self, level: str, line: str) -> None:
        self._say(level, self.worded(line))

    def restart(self, total: int, why: str) -> None:
        self._done, self._total = 0, total
        self.say("info", why)

    def finished(self, stem: str, name: str, written: str, warnings: Sequence[str]) -> None:
        self.made[stem] = bool(written)
        self._warned.update(warnings)
        for warning in warnings:
            if self._warned[warning] <= _REPEATS:
                self.say("warning", f"{name}: {warning}")
        self.say("info", f"{self._count()} {name}: {written or 'already done'}")

    def failed(self, stem: str, record: Record) -> None:
        self.made.pop(stem, None)
        self.failures[stem] = record
        self.say("error", f"{self._count()} Error: {record.name}: {record.error}")

    def count_repeats(self) -> None:
        for warning, times in self._warned.items():
            if times > _REPEATS:
                self.say("warning", f"{counted(times - _REPEATS, 'more image')}: {warning}")

    def _count(self) -> str:
        self._done += 1
        return f"[{self._done}/{self._total}]"
