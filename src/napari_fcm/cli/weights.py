"""``napari-fcm weights``."""

import click

from . import shared
from .console import progress_bar, short_errors


@click.command()
@shared.QUIET
def weights(quiet: bool) -> None:
    """Download the network that deep features use (88 MB), and print where its file is.

    It goes into the cache of the Hugging Face hub or, if NAPARI_FCM_WEIGHTS is set, into that folder.
    """
    from ..engine.compute import reporting
    from ..engine.deep.weights import download_weights

    with short_errors(), progress_bar(quiet) as progress, reporting(progress):
        path = download_weights()
    click.echo(path)
