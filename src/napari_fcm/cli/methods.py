"""``napari-fcm methods``."""

import click

from ..engine import METHODS, get_method
from .console import short_errors
from .options import describe_default, flag


@click.command()
@click.argument("name", required=False)
def methods(name: str | None) -> None:
    """List the methods, or the options of the method NAME."""
    formatter = click.get_current_context().make_formatter()
    if name is None:
        formatter.write_dl(list(METHODS.items()))
    else:
        with short_errors():
            method = get_method(name)
        formatter.write_text(f"{method.title}. {method.summary}")
        formatter.write_paragraph()
        formatter.write_dl(
            [
                (flag(each.name), f"{each.help}  [default: {describe_default(each)}; {each.allowed}]")
                for each in method.parameters
            ]
        )
    click.echo(formatter.getvalue(), nl=False)
