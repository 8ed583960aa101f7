"""``napari-fcm sweep``."""

import re
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from .. import engine
from ..engine.analysis.sweep_options import REPEATS, SEED, STUDY_METRICS
from ..engine.parameters import suggest
from . import options, shared
from .console import progress_bar, short_errors, speaker
from .evaluate import format_table
from .noise import VALUE_RANGE
from .targets import claim

if TYPE_CHECKING:
    from ..batch import Reading
    from ..engine.types import Labels
    from ..io.sources import Source

_NOISE_OPTIONS = [
    click.option(options.flag(kind.name), metavar="V,...", callback=options.parse_numbers, help=kind.help)
    for kind in engine.NOISE_PARAMETERS
]


@click.command(cls=options.Command)
@click.argument("image", type=options.EXISTING, required=False, metavar="[IMAGE]")
@click.option("--truth", type=options.EXISTING, help="The reference labels of IMAGE.")
@click.option("--mask", type=options.EXISTING, help="Segment and score only where this image is not 0.")
@click.option(
    "--sample", help="In place of IMAGE, a bundled sample: phantom, brain, nuclei, colour or bleaching."
)
@options.out("The folder to write to.", is_folder=True)
@options.OVERWRITE
@shared.QUIET
@options.section(
    "What to compare",
    click.option(
        "--method",
        "--methods",
        "methods",
        multiple=True,
        metavar="[LABEL=]NAME[:KEY=VALUE,...]",
        help="A method, such as flicm, fcm:m=1.5 or Ours=auto. Repeat the option, or list plain names with "
        f"commas.  [default: fcm,{engine.DEFAULT_METHOD}]",
    ),
    click.option(
        "--settings",
        multiple=True,
        type=options.EXISTING_FILE,
        help="A settings file, as one more method. It may be repeated.",
    ),
    click.option(
        "--clusters",
        "-c",
        "n_clusters",
        metavar="N|auto",
        callback=options.parse_clusters,
        help="Number of classes, for the methods that do not give their own.  [default: the reference's]",
    ),
)
@options.section(
    "Noise (a list gives the levels, several lists rise together, and one value is added at every level)",
    *_NOISE_OPTIONS,
    VALUE_RANGE,
    options.declared_options([REPEATS, SEED]),
)
@options.section(
    "Scores and figures",
    options.listing(
        "--metrics", metavar="NAME,...|all", help=f"What to score.  [default: {', '.join(STUDY_METRICS)}]"
    ),
    click.option("--ignore", type=int, metavar="N", help="Do not score the pixels where the reference is N."),
    options.listing(
        "--plot",
        metavar="SCORE,...",
        help="The curves to draw, such as accuracy, or dice_2 for class 2.  [default: each metric]",
    ),
    options.listing(
        "--names", metavar="NAME,...", help="The reference's classes, in the order of their numbers."
    ),
    click.option(
        "--panel-levels",
        metavar="V,...",
        callback=options.parse_numbers,
        help="The levels that the panel of segmentations shows.  [default: all]",
    ),
    click.option(
        "--plane", type=int, help="The plane of a volume to show, from 0.  [default: the mask's largest]"
    ),
    click.option("--format", type=click.Choice(["pdf", "png"]), help="Of the figures.  [default: both]"),
)
@options.section(
    "Which part of the file",
    options.listing(
        "--channel", "channels", metavar="NAME|N,...", help="The channels to use.  [default: all together]"
    ),
    options.SERIES,
)
@shared.READING
def sweep(
    image: Path | None,
    truth: Path | None,
    mask: Path | None,
    sample: str | None,
    out: Path,
    overwrite: bool,
    quiet: bool,
    methods: tuple[str, ...],
    settings: tuple[Path, ...],
    **values: Any,
) -> None:
    """Compare methods and settings over levels of noise, with repeated seeds.

    It writes the tables with mean and standard deviation, the curves, and a panel of segmentations. Every
    method gets the same noisy images, and the same command gives the same scores.

    \b
    napari-fcm sweep t1.nii --truth tissues.nii --mask brain.nii --out study \\
        --rician 0,0.03,0.06,0.09 --bias 0.2 --method fcm,auto --method fcm:m=1.5
    """
    from ..batch.study import FILE_NAMES, StudyFolder, choose_methods
    from ..io import Settings
    from ..io.study_report import FORMATS, StudyReport

    if not (noise := options.take(values, engine.NOISE_PARAMETERS)):
        raise click.UsageError(
            "give the levels of noise, such as --gaussian-var 0,0.01,0.02 or --rician 0.03,0.09"
        )
    reading, speak = shared.take_reading(values), speaker(quiet)
    files = options.given({"image": image, "truth": truth, "mask": mask})
    if sample and (files or reading.axes or reading.spacing):
        raise click.UsageError(
            "--sample has its own image, reference, mask, axes and spacing, so give none of these"
        )
    if not sample and not (image and truth):
        raise click.UsageError("give an IMAGE and its reference labels with --truth, or give --sample")
    # The study's warnings are printed below, in the command's own way.
    warnings.filterwarnings("ignore", category=engine.SegmentationWarning, module=re.escape(__name__))

    with short_errors():
        sources = {role: _one_image(path, role) for role, path in files.items()}
        chosen = Settings(channels=values["channels"], channel_names=values["channel_names"]).checked()
        clean, reference = _sample(sample) if sample else _read(sources, reading)
        clean = clean.segmented(chosen)
        texts = methods or (() if settings else ("fcm", engine.DEFAULT_METHOD))
        compared, notes = choose_methods(texts, settings, clean)
        given = {name: values[name] for name in ("n_clusters", "repeats", "ignore", "value_range")}
        given |= {"rng": values["seed"], "metrics": values["metrics"] or None}
        study = engine.NoiseStudy(clean, reference, compared, noise, **options.given(given))
        report = StudyReport(
            study, values["plot"], values["names"], values["panel_levels"] or (), values["plane"]
        )

        folder = StudyFolder(out)
        for name in FILE_NAMES:  # The folder's own record decides which other files may be replaced.
            claim(out / name, [*settings, *(f for source in sources.values() for f in source.files)], True)
        if not overwrite:
            folder.require_no_study()
        for note in (*getattr(clean.source, "notes", ()), *notes, *report.cautions):
            speak("warning", note)
        speak("info", f"{report.plan}.")
        with progress_bar(quiet) as progress:
            results = study.run(progress)
        if not quiet:
            click.echo(format_table(report.table(results, report.curves)))
        inputs = {"sample": sample} if sample else {role: str(path) for role, path in files.items()}
        inputs |= options.given({"channels": chosen.channels or None, "series": reading.series})
        formats = [values["format"]] if values["format"] else FORMATS
        paths, renamed = folder.save(report, results, inputs, formats, overwrite)
    for note in (*results.warnings, *renamed):
        speak("warning", note)
    speak("info", f"Wrote {', '.join(path.name for path in paths)} in {out}.")


def _one_image(path: Path, role: str) -> "Source":
    from ..io.sources import find_sources

    sources = find_sources([path])[0]
    if len(sources) != 1:
        raise ValueError(f"{path} holds {len(sources)} images, but a study takes one {role}")
    return sources[0]


def _read(sources: dict[str, "Source"], reading: "Reading") -> "tuple[engine.Image, Labels]":
    from ..batch.errors import about
    from ..batch.items import Item
    from ..batch.reading import labels_on
    from ..io import Settings, lazy

    source = sources["image"]
    with about(source.name):
        image = reading.load(Item((source,), source.stem), Settings().checked(), sources.get("mask"))[0]
        lazy.require_room(image.data.nbytes, "a noise study of this image")
    return image, labels_on(image.source, sources["truth"], "reference")


def _sample(name: str) -> "tuple[engine.Image, Labels]":
    from ..engine.samples import SAMPLES

    if name not in SAMPLES:
        raise ValueError(f"there is no sample {name!r}. {suggest(name, SAMPLES)}")
    sample = SAMPLES[name](noisy=False)
    image = engine.Image(sample.image, sample.axes, sample.spacing, mask=sample.mask, unit=sample.unit)
    return image, sample.truth
