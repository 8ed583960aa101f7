"""Command options, made from the engine's parameter declarations."""

import math
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import click

from ..engine import METHODS, get_method
from ..engine.parameters import Parameter

Decorator = Callable[[Any], Any]

PATH = click.Path(path_type=Path)
EXISTING = click.Path(exists=True, path_type=Path)
EXISTING_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


class Command(click.Command):
    """Lists its options under the headings that `section` gave them."""

    def format_options(self, context: click.Context, formatter: click.HelpFormatter) -> None:
        sections: dict[str, list[tuple[str, str]]] = {"Options": []}
        for parameter in self.get_params(context):
            if isinstance(parameter, click.Option) and (record := parameter.get_help_record(context)):
                sections.setdefault(getattr(parameter, "section", "Options"), []).append(record)
        for title, records in sections.items():
            with formatter.section(title):
                formatter.write_dl(records)


def section(title: str, *options: Decorator) -> Decorator:
    """Several options under one heading of the help."""

    def decorate(command: Any) -> Any:
        before = len(getattr(command, "__click_params__", ()))
        command = _together(list(options))(command)
        for parameter in command.__click_params__[before:]:
            parameter.section = title
        return command

    return decorate


AXES = click.option(
    "--axes", help="What the axes are, such as ZYX, TYX (frame by frame) or ZCYX.  [default: from the file]"
)
SERIES = click.option(
    "--series",
    metavar="N|NAME",
    callback=lambda context, option, text: int(text) if text and text.isdecimal() else text,
    help="Read only this position, scene or series of a file, by number from 0 or by name.",
)
OVERWRITE = click.option(
    "--overwrite", is_flag=True, help="Replace earlier results. Other files in the folder are never replaced."
)
OVERWRITE_FILE = click.option(
    "--overwrite", is_flag=True, help="Replace the file that --out names, unless it is an input."
)


def out(help: str, *, is_folder: bool = False) -> Decorator:
    kind = click.Path(file_okay=not is_folder, dir_okay=is_folder, path_type=Path)
    return click.option("--out", "-o", required=True, type=kind, help=help)


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def describe_default(parameter: Parameter) -> str:
    if parameter.default is None:
        return "from the image"
    if parameter.kind is bool:
        return "on" if parameter.default else "off"
    return str(parameter.default)


def _option(parameter: Parameter, note: str) -> Decorator:
    """An option that is None unless given, so that a settings file or the declaration can fill it in."""
    name, text = flag(parameter.name), f"{parameter.help}  [{note}]" if note else parameter.help
    if parameter.kind is bool:
        return click.option(f"{name}/--no-{name[2:]}", parameter.name, default=None, help=text)
    choices = f"[{'|'.join(map(str, parameter.choices))}]" if 0 < len(parameter.choices) < 7 else None
    return click.option(name, parameter.name, type=parameter.kind, metavar=choices, help=text)


def _together(options: list[Decorator]) -> Decorator:
    def decorate(command: Any) -> Any:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def declared_options(parameters: Iterable[Parameter]) -> Decorator:
    """One option for each parameter."""
    notes = {
        each: "" if each.default is None else f"default: {describe_default(each)}" for each in parameters
    }
    return _together([_option(each, note) for each, note in notes.items()])


def method_options() -> Decorator:
    """One option for each name that any method declares, those of every method first."""
    owners: dict[str, dict[str, Parameter]] = {}
    for method in METHODS:
        for parameter in get_method(method).parameters:
            owners.setdefault(parameter.name, {})[method] = parameter
    options = []
    for declared in sorted(owners.values(), key=lambda declared: len(declared) < len(METHODS)):
        defaults = {describe_default(parameter) for parameter in declared.values()}
        note = f"default: {defaults.pop() if len(defaults) == 1 else 'by method'}"
        if len(declared) < len(METHODS):
            note += f"; for {', '.join(declared)}"
        # If one method takes a whole number and another any number, the method's own check tells them apart.
        widest = max(declared.values(), key=lambda parameter: parameter.kind is float)
        options.append(_option(widest, note))
    return _together(options)


def given(values: Mapping[str, Any]) -> dict[str, Any]:
    """The options that the user gave."""
    return {name: value for name, value in values.items() if value is not None}


def take(values: dict[str, Any], parameters: Iterable[Parameter]) -> dict[str, Any]:
    """Remove the options of some declarations from `values`, and return those that the user gave."""
    return given({parameter.name: values.pop(parameter.name) for parameter in parameters})


def parse_list(context: click.Context, option: click.Parameter, texts: tuple[str, ...]) -> tuple[str, ...]:
    """The values of an option that may be repeated, or may list several with commas."""
    values = tuple(value.strip() for text in texts for value in text.split(","))
    if "" in values:
        raise click.BadParameter("a name is empty")
    return values


def listing(*names: str, metavar: str, help: str) -> Decorator:
    return click.option(*names, multiple=True, callback=parse_list, metavar=metavar, help=help)


def parse_clusters(context: click.Context, option: click.Parameter, text: str | None) -> int | str | None:
    if text is None or text == "auto":
        return text
    try:
        return int(text)
    except ValueError:
        raise click.BadParameter(f"{text!r} is neither a whole number nor 'auto'") from None


def parse_numbers(context: click.Context, option: click.Parameter, text: str | None) -> list[float] | None:
    try:
        return None if text is None else [float(value) for value in text.split(",")]
    except ValueError:
        raise click.BadParameter(f"{text!r} is not a list of numbers with commas between") from None


def parse_spacing(
    context: click.Context, option: click.Parameter, text: str | None
) -> dict[str, float] | None:
    """Steps by letter, from ``Z,Y,X`` or ``Y,X``."""
    if text is None:
        return None
    try:
        steps = [float(step) for step in text.split(",")]
    except ValueError:
        steps = []
    if len(steps) not in (2, 3) or not all(0 < step < math.inf for step in steps):
        raise click.BadParameter(f"{text!r} is not two or three positive numbers, such as 4,0.5,0.5")
    return dict(zip("ZYX"[-len(steps) :], steps, strict=True))
