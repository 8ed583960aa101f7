"""What the command and the widget share of a noise study: choosing the methods, and saving the results."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from filelock import FileLock

from .. import __version__
from ..engine import Image, get_method
from ..engine.analysis.sweep_results import StudyResults
from ..engine.messages import Message, Remedy
from ..engine.parameters import N_CLUSTERS, suggest
from ..io.documents import as_json
from ..io.settings import Settings, read_settings
from ..io.study_report import FORMATS, StudyReport
from ..io.tables import write_csv
from .errors import about
from .ledger import Ledger
from .records import RECORDS

FORMAT, VERSION = "napari-fcm-study", 1

_FIGURES = {"curves": StudyReport.save_curves, "segmentations": StudyReport.save_panel}
#: Every file that a study may write.
FILE_NAMES = (
    "table.csv",
    "summary.csv",
    "runs.csv",
    "study.json",
    *(f"{figure}.{format}" for figure in _FIGURES for format in FORMATS),
)
_TRUTH_VALUES = {"true": True, "on": True, "false": False, "off": False}

Arguments = dict[str, Any]


def choose_methods(
    texts: Iterable[str], files: Iterable[Path], image: Image
) -> tuple[dict[str, Arguments], list[str]]:
    """The `methods` of a `NoiseStudy` on `image`, and warnings about settings that were made for another job.

    Parameters
    ----------
    texts : list of str
        Each is names with commas between, or one method as ``[LABEL=]NAME[:PARAMETER=VALUE,...]``.
    files : list of Path
        Settings files, which are labelled with their names.

    Examples
    --------
    >>> choose_methods(["fcm,flicm", "fcm:m=1.5", "Ours=auto"], [], Image(None))[0].keys()
    dict_keys(['fcm', 'flicm', 'fcm (m=1.5)', 'Ours'])
    """
    chosen, notes = [each for text in texts for each in _parse(text)], []
    for path in files:
        settings = read_settings(path)
        with about(path.name):
            notes += [f"{path.name}: {note}" for note in _differences(settings, image)]
        # Every batch calls its file settings.json, so the folder's name says more.
        label = path.absolute().parent.name if path.name == "settings.json" else path.stem
        chosen.append((label, _arguments(settings)))
    labels = [label for label, _ in chosen]
    if twice := [label for label in labels if labels.count(label) > 1]:
        raise ValueError(f"two methods are called {twice[0]!r}: remove one, or give it another label")
    return dict(chosen), notes


def _parse(text: str) -> Iterator[tuple[str, Arguments]]:
    head, _, tail = text.partition(":")
    label, _, name = (part.strip() for part in head.rpartition("="))
    if not label and not tail.strip():
        yield from ((each.strip(), {"method": get_method(each.strip()).name}) for each in name.split(","))
        return
    declared = {each.name: each for each in (N_CLUSTERS, *get_method(name).parameters)}
    given: dict[str, str] = {}
    for item in filter(str.strip, tail.split(",")):
        key, _, value = (part.strip() for part in item.partition("="))
        key = key.replace("-", "_")
        if key not in declared:
            raise ValueError(f"method {name!r} has no parameter {key!r}. {suggest(key, declared)}")
        if not value or key in given:
            raise ValueError(f"in {text!r}, give {key} one value, as in {key}={declared[key].default or 1}")
        given[key] = value
    values = {key: _value(value, declared[key].kind) for key, value in given.items()}
    label = label or f"{name} ({', '.join(f'{key}={value}' for key, value in given.items())})"
    yield label, {"method": name, **values}


def _value(text: str, kind: type) -> object:
    """Text that is not of its kind stays text, so that the parameter's own check says what is allowed."""
    try:
        return _TRUTH_VALUES[text.lower()] if kind is bool else kind(text)
    except (KeyError, ValueError):
        return text


def _arguments(settings: Settings) -> Arguments:
    if settings.model is not None:
        return {"model": settings.model}
    arguments = dict(settings.checked().parameters)
    if "n_clusters" not in settings.parameters and settings.objects is None:
        arguments.pop("n_clusters", None)  # Then the study's number applies.
    return arguments


def _differences(settings: Settings, image: Image) -> Iterator[str]:
    """How the study differs from the job that the settings were saved for."""
    yield from settings.notes
    channels = [str(channel) for channel in settings.some_channels]
    if channels and len(channels) != image.layout.n_channels and not image.is_grey:
        problem = f"it is for channel {', '.join(channels)}, but the image has {image.describe_channels()}"
        raise ValueError(Message(problem, Remedy("channel", value=",".join(channels))))
    saved, axes = (settings.parameters.get("axes") or "").upper(), image.layout.axes
    if saved and set(saved) & set("TZ") != set(axes) & set("TZ"):
        yield f"the settings were made on {saved}, but the image is segmented as {axes}"
    if settings.masked and image.mask is None:
        yield "the settings were made with a mask, but this study has none"
    if settings.with_priors:
        yield "the settings were made with prior maps, but a study uses none"
    if settings.objects is not None:
        yield "a study scores classes, so the settings for objects are not used"


class StudyFolder:
    """The folder for a study's files. It replaces only files that it wrote, and none that was edited."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._ledger = folder, Ledger(folder)

    def _own_files(self) -> list[str]:
        """The files of an earlier study, also those that had to take a numbered name."""
        patterns = [pattern for name in FILE_NAMES for pattern in (name, name.replace(".", "-[0-9]*."))]
        found = (path.name for pattern in patterns for path in self._folder.glob(pattern))
        return list(filter(self._ledger.is_own, found))

    @property
    def holds_a_study(self) -> bool:
        return bool(self._own_files())

    def require_no_study(self) -> None:
        """A study can take hours, so the files of an earlier one are replaced only on request."""
        if self.holds_a_study:
            remedies = Remedy("overwrite", "to replace it"), Remedy("out", "with another folder")
            raise FileExistsError(Message(f"{self._folder} holds an earlier study", *remedies))

    def save(
        self,
        report: StudyReport,
        results: StudyResults,
        inputs: dict[str, Any],
        formats: Sequence[str] = FORMATS,
        overwrite: bool = False,
    ) -> tuple[list[Path], list[str]]:
        """Write the tables, the figures and the record. Returns their paths, and any warnings.

        `inputs` says where the image, the reference and the mask came from, for the record.
        """
        writers: dict[str, Callable[[Path], object]] = {
            "runs.csv": partial(write_csv, columns=results.runs),
            "summary.csv": partial(write_csv, columns=results.summary),
            "table.csv": partial(write_csv, columns=report.table(results)),
            "study.json": lambda path: path.write_bytes(as_json(_record(report, inputs)).encode()),
        }
        for figure, save in _FIGURES.items():
            writers |= {
                f"{figure}.{each}": partial(save, report, results=results, format=each) for each in formats
            }
        paths, notes = [], []
        (self._folder / RECORDS).mkdir(parents=True, exist_ok=True)
        with FileLock(self._folder / RECORDS / "folder.lock"):
            if not overwrite:
                self.require_no_study()
            earlier = self._own_files()
            for name, write in writers.items():
                path, why = self._ledger.write(name, write)
                paths.append(path)
                notes += [f"{self._folder / name} {why}, so this study's is {path.name}"] * bool(why)
            self._ledger.withdraw(earlier, keep=paths)
        return paths, notes


def _record(report: StudyReport, inputs: dict[str, Any]) -> dict[str, Any]:
    """All that the numbers depend on, with every default filled in, for the methods section of a paper."""
    study, image = report.study, report.study.image
    methods = {
        label: {"model": arguments["model"].to_dict()} if "model" in arguments else arguments
        for label, arguments in study.methods.items()
    }
    return {
        "format": FORMAT,
        "version": VERSION,
        "napari_fcm": __version__,
        "inputs": inputs,
        "image": {
            "shape": image.data.shape,
            "dtype": image.data.dtype.name,
            "axes": image.layout.axes,
            "spacing": image.spacing,
            "unit": image.unit,
        },
        "classes": study.classes,
        "ignore": study.ignore,
        "levels": study.levels,
        "value_range": study.value_range,
        "seeds": study.seeds,
        "metrics": study.metrics,
        "methods": methods,
    }
