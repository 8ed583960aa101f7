"""Errors and warnings that keep their facts, so that the command and the widgets can each word the advice."""

from collections.abc import Callable
from typing import NamedTuple


class Remedy(NamedTuple):
    """An option that would solve a problem.

    Attributes
    ----------
    option : str
        Its name, as in ``"channel"`` or ``"no_mask"``.
    purpose : str
        The words that follow it, as in ``"to replace the result"``.
    value : str
        The value to give, if only one is right.
    example : str
        A possible value, if the user must choose.
    along : tuple of Remedy
        Further options that must be given with it.
    """

    option: str
    purpose: str = ""
    value: str = ""
    example: str = ""
    along: tuple["Remedy", ...] = ()

    def worded(self, name: str) -> str:
        """The remedy as a phrase, where the option is called `name`."""
        phrase = " ".join(filter(None, [name, self.value, self.purpose]))
        return f"{phrase}, such as {self.example}" if self.example else phrase


class Message(str):
    """A problem and its remedies. It is text, so any exception can carry it and any list of warnings.

    Examples
    --------
    >>> message = Message("the result exists", Remedy("overwrite", "to replace it"))
    >>> print(ValueError(message))
    the result exists: give overwrite to replace it
    >>> print(message.worded(lambda option: f"--{option}"))
    the result exists: give --overwrite to replace it
    """

    problem: str
    remedies: tuple[Remedy, ...]

    def __new__(cls, problem: str, *remedies: Remedy) -> "Message":
        message = super().__new__(cls, _sentence(problem, remedies, str))
        message.problem, message.remedies = problem, remedies
        return message

    def __getnewargs__(self) -> tuple[str | Remedy, ...]:  # type: ignore[override]
        return self.problem, *self.remedies

    @classmethod
    def of(cls, text: str) -> "Message":
        """Plain text is a problem with no remedy."""
        return text if isinstance(text, cls) else cls(text)

    def about(self, subject: str) -> "Message":
        """The same message, after the name of what it concerns."""
        return Message(f"{subject}: {self.problem}", *self.remedies)

    def worded(self, name_of: Callable[[str], str]) -> str:
        """The message, with each option called as `name_of` calls it."""
        return _sentence(self.problem, self.remedies, name_of)


def _sentence(problem: str, remedies: tuple[Remedy, ...], name_of: Callable[[str], str]) -> str:
    advice = ", or ".join(
        " and ".join(each.worded(name_of(each.option)) for each in (remedy, *remedy.along))
        for remedy in remedies
    )
    return f"{problem}: give {advice}" if advice else problem


def counted(number: int, singular: str, plural: str = "") -> str:
    """A number with the words that agree with it.

    Examples
    --------
    >>> counted(1, "object"), counted(0, "object"), counted(1200, "class", "classes")
    ('1 object', '0 objects', '1200 classes')
    """
    return f"{number} {singular if number == 1 else plural or singular + 's'}"
