"""The names of the classes, and which classes the settings take for the objects."""

from collections.abc import Mapping, Sequence

from ..engine.model import EXAMPLES, Model
from ..engine.parameters import suggest
from ..engine.result import Segmentation
from ..io.settings import Settings


def class_names(result: Segmentation | Model) -> dict[int, str]:
    """The name of each class of a result or a model, by its number."""
    return dict(zip(result.classes, result.names, strict=True))


def are_named(names: Mapping[int, str]) -> bool:
    """Whether any class has a name besides its number."""
    return any(name != f"class {number}" for number, name in names.items())


def class_numbers(wanted: Sequence[int | str], names: Mapping[int, str] | None) -> list[int]:
    """Classes by number, from their numbers or names. Without `names`, any number will do."""
    by_name = {name: number for number, name in (names or {}).items()}
    numbers = []
    for each in wanted:
        if isinstance(each, str) and each not in by_name and not each.isdecimal():
            raise ValueError(f"no class is named {each!r}. {suggest(each, by_name) if names else ''}".strip())
        numbers.append(by_name[each] if isinstance(each, str) and each in by_name else int(each))
        if names and numbers[-1] not in names:
            listed = ", ".join(map(str, names))
            raise ValueError(f"the objects' class is {each}, but there are {len(names)} classes: {listed}")
    return sorted(set(numbers))


def known_names(settings: Settings, names: Mapping[int, str] | None) -> Mapping[int, str] | None:
    return class_names(settings.model) if names is None and settings.model is not None else names


def chosen_classes(settings: Settings, names: Mapping[int, str] | None) -> list[int]:
    """The objects' classes, as far as the settings or the classes' names say. Otherwise the image must."""
    names = known_names(settings, names)
    if wanted := (settings.objects or {}).get("classes"):
        return class_numbers(wanted, names)
    if settings.model is not None and settings.model.method == EXAMPLES:
        return [2]
    others = [number for number, name in (names or {}).items() if name.casefold() != "background"]
    return others if len(others) < len(names or ()) else []
