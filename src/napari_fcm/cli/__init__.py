"""The ``napari-fcm`` command. Subcommands import what they need when they run, so ``--help`` is instant."""

import click

from .demo import demo
from .evaluate import evaluate
from .methods import methods
from .noise import noise
from .segment import segment


@click.group(
    commands=[segment, evaluate, noise, methods, demo],
    context_settings={
        "help_option_names": ["-h", "--help"],
        "max_content_width": 110,
        "token_normalize_func": lambda token: token.replace("_", "-"),  # --max_iter, as in a script.
    },
)
@click.version_option(package_name="napari-fcm")
def main() -> None:
    """Noise-robust fuzzy c-means segmentation of microscopy and MR images."""
