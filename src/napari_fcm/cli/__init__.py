"""The ``napari-fcm`` command. Subcommands import what they need when they run, so ``--help`` is instant."""

from typing import Any

import click

from .. import __version__
from .console import tolerate_any_console
from .demo import demo
from .evaluate import evaluate
from .fit import fit
from .measure import measure
from .methods import methods
from .noise import noise
from .segment import segment
from .sweep import sweep
from .weights import weights


class _Program(click.Group):
    def main(self, *arguments: Any, **options: Any) -> Any:
        tolerate_any_console()
        # On Windows click would expand the wildcards of a quoted --pattern or --include into file names.
        return super().main(*arguments, windows_expand_args=False, **options)


@click.group(
    cls=_Program,
    commands=[segment, fit, weights, measure, evaluate, noise, sweep, methods, demo],
    context_settings={
        "help_option_names": ["-h", "--help"],
        "max_content_width": 110,
        "token_normalize_func": lambda token: token.replace("_", "-"),  # --max_iter, as in a script.
    },
)
@click.version_option(__version__)
def main() -> None:
    """Noise-robust fuzzy c-means segmentation of microscopy and MR images."""
