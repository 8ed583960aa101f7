"""Write docs/parameters.md, docs/commands.md and the engine's typed options from the declarations."""

import json
from pathlib import Path

import click

from napari_fcm.cli import main as cli
from napari_fcm.engine import METHODS, NOISE_PARAMETERS, get_method
from napari_fcm.engine.analysis.measure import MEASURE_PARAMETERS
from napari_fcm.engine.analysis.objects import SPLIT_PARAMETERS
from napari_fcm.engine.methods.base import COMMON

DOCS = Path(__file__).resolve().parent.parent / "docs"
NOTICE = "<!-- Written by scripts/make_reference.py. -->\n"


def table(parameters):
    rows = ["| Parameter | Default | Allowed | Meaning |", "|---|---|---|---|"]
    for p in parameters:
        rows.append(f"| `{p.name}` | `{p.default!r}` | {p.allowed} | {p.help} |")
    return "\n".join(rows) + "\n"


def parameters_page():
    parts = [
        NOTICE,
        "# Parameters\n",
        "A method's parameter is a keyword of `segment`, a field of the Segment panel, a key of a settings\n"
        "file and, with `-` for `_`, an option of `napari-fcm segment`. One that is `None` is taken from\n"
        "the image. The last three sections are for other functions.\n",
        "## Every method\n",
        table(COMMON),
    ]
    for name in METHODS:
        method = get_method(name)
        own = [parameter for parameter in method.parameters if parameter not in COMMON]
        parts += [f"## `{name}`\n", method.summary + "\n", *([table(own)] if own else [])]
    parts += ["## `add_noise`\n", table(NOISE_PARAMETERS), "## `split_objects`\n", table(SPLIT_PARAMETERS)]
    parts += ["## `measure_objects`\n", table(MEASURE_PARAMETERS)]
    return "\n".join(parts)


def commands_page():
    parts = [NOTICE, "# Commands\n"]
    root = click.Context(cli, info_name="napari-fcm", **(cli.context_settings | {"terminal_width": 100}))
    for name in cli.list_commands(root):
        command = cli.get_command(root, name)
        usage = command.get_help(click.Context(command, root, name))
        parts += [f"## `napari-fcm {name}`\n", f"```text\n{usage}\n```\n"]
    return "\n".join(parts)


def options_module():
    declared = {}
    for name in METHODS:
        for p in get_method(name).parameters:
            declared.setdefault(p.name, p)
    lines = [
        '"""The names and keywords of the methods, for editors. Written by scripts/make_reference.py."""',
        "\nfrom typing import Literal, TypedDict\n\nMethodName = Literal[",
        *(f'    "{name}",' for name in METHODS),
        "]\n\n\nclass Options(TypedDict, total=False):",
        '    """Every keyword that some method takes. `get_method` tells which, and what they mean."""\n',
    ]
    for p in declared.values():
        kind = f"Literal{json.dumps(p.choices)}" if p.choices and p.kind is str else p.kind.__name__
        lines.append(f"    {p.name}: {kind}{' | None' * (p.default is None)}")
    return "\n".join(lines) + "\n"


PAGES = {
    DOCS / "parameters.md": parameters_page,
    DOCS / "commands.md": commands_page,
    DOCS.parent / "src/napari_fcm/engine/options.py": options_module,
}

if __name__ == "__main__":
    for path, page in PAGES.items():
        path.write_text(page(), encoding="utf-8")
