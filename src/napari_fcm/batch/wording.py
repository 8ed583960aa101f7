"""Numbers in messages."""


def counted(number: int, singular: str, plural: str = "") -> str:
    """A number with the words that agree with it.

    Examples
    --------
    >>> counted(1, "object"), counted(0, "object"), counted(1200, "class", "classes")
    ('1 object', '0 objects', '1200 classes')
    """
    return f"{number} {singular if number == 1 else plural or singular + 's'}"
