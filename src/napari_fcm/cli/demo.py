"""``napari-fcm demo``."""

import importlib.util
import itertools
import os
import subprocess
import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from .. import engine
from . import options
from .console import short_errors
from .evaluate import flatten, format_table
from .targets import claim

if TYPE_CHECKING:
    from ..engine.types import Labels

_PICTURE = "napari-fcm-demo"


@click.command()
@click.option(
    "--sample", default="phantom", show_default=True, help="A bundled sample, such as nuclei or brain."
)
@click.option(
    "--out", "-o", type=options.PATH, help=f"The picture to write, or its folder.  [default: {_PICTURE}.png]"
)
@click.option(
    "--viewer/--no-viewer", default=None, help="Open the result in napari.  [default: if there is a display]"
)
@options.OVERWRITE_FILE
def demo(sample: str, out: Path | None, viewer: bool | None, overwrite: bool) -> None:
    """Segment a noisy sample, score it and save a picture."""
    from ..batch.classes import class_names
    from ..engine.parameters import suggest
    from ..engine.samples import SAMPLES
    from ..io.atomic import atomic
    from ..io.figure import save_figure
    from ..io.tables import stack_tables

    if sample not in SAMPLES:
        raise click.BadParameter(f"there is no sample {sample!r}. {suggest(sample, SAMPLES)}")
    if out is None or out.is_dir() or not out.suffix:
        folder = out or Path()
        paths = (folder / f"{_PICTURE}{f'-{n}' * (n > 1)}.png" for n in itertools.count(1))
        out = next(path for path in paths if not os.path.lexists(path))
    elif out.suffix.lower() != ".png":
        raise click.BadParameter("the picture's name must end in .png", param_hint="--out")
    with short_errors():
        claim(out, [], overwrite)

    data = SAMPLES[sample]()
    click.echo(f"Segmenting the noisy {sample!r} sample, {data.image.shape}, into {data.n_clusters} classes.")
    rows, overlays = [], {}
    for method in "fcm", engine.DEFAULT_METHOD:  # Plain FCM shows what the noise does.
        result = engine.segment(data.image, data.n_clusters, method, data.mask, data.axes, data.spacing)
        scores = flatten(
            engine.evaluate(result.labels, data.truth, mask=data.mask, metrics=["accuracy", "ari", "dice"])
        )
        rows.append({"method": [method]} | {name: [value] for name, value in scores.items()})
        overlays[f"{method}: accuracy {scores['accuracy']:.3f}"] = result.labels
    click.echo(format_table(stack_tables(rows)))

    image = engine.Image(data.image, data.axes.replace("C", "S"), data.spacing)
    with short_errors(), atomic(out) as draft:
        overlays["truth"] = data.truth
        save_figure(draft, image, overlays, class_names(result), f"noisy {sample}")
    click.echo(f"Saved {out}")

    if viewer is not False:
        if obstacle := _viewer_obstacle():
            if viewer:
                raise click.ClickException(f"cannot open napari: {obstacle}")
            click.echo(f"Not opening napari: {obstacle}.")
        else:
            click.echo("Opening napari; close its window to finish.")
            _show(image, sample, result.labels)


def _viewer_obstacle() -> str:
    """Why napari cannot be opened, or ""."""
    if sys.platform not in ("win32", "darwin") and not (os.getenv("DISPLAY") or os.getenv("WAYLAND_DISPLAY")):
        return "there is no display"
    if os.getenv("QT_QPA_PLATFORM") in ("offscreen", "minimal"):
        return "Qt is set to draw off screen"
    if importlib.util.find_spec("napari") is None:
        return 'it is not installed (pip install "napari[pyqt6]")'
    # Qt aborts the whole process if the display is dead or a system library is missing, so try it in another.
    probe = "from qtpy.QtWidgets import QApplication; QApplication([])"
    if subprocess.run([sys.executable, "-c", probe], capture_output=True, check=False).returncode:
        return "Qt does not start on this display"
    return ""


def _show(image: "engine.Image", name: str, labels: "Labels") -> None:
    import napari

    steps = iter(image.spacing or ())
    scale = [1 if letter == "T" else next(steps) for letter in image.label_axes]
    place = {"scale": scale, "axis_labels": tuple(image.label_axes.lower())}
    viewer = napari.Viewer(title="napari-fcm demo")
    viewer.add_image(image.data, name=name, rgb="S" in image.axes, **place)
    viewer.add_labels(labels, name=f"{name} labels", opacity=0.5, **place)
    napari.run()
