"""Runs a batch, and carries on past a bad file."""

import os
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from ..engine.messages import Message, Remedy
from ..engine.parameters import suggest
from ..io.atomic import PathLike, staging
from ..io.formats import identify
from ..io.settings import Settings
from .errors import explain
from .inputs import Inputs
from .items import Item
from .outputs import KINDS, OF_OBJECTS, OUTPUTS, produce
from .planning import Planner, Task
from .reading import Loaded, Reading
from .records import labels_identity, objects_identity
from .results import Results
from .scheduler import schedule
from .selection import Selection
from .steps import class_names, class_numbers
from .summary import Say, summarise
from .wording import counted

_REPEATS = 3  # One warning about more images is counted, so that it does not bury the others.


@dataclass
class Outcome:
    """What a batch did.

    Attributes
    ----------
    segmented, kept : int
        How many images were segmented, and how many had their results already.
    failed : dict
        The name of each image that has no result, and why.
    files : list of Path
        The tables and the settings.
    page : Path or None
        The page for checking the results by eye.
    """

    segmented: int = 0
    kept: int = 0
    failed: dict[str, str] = field(default_factory=dict)
    files: list[Path] = field(default_factory=list)
    page: Path | None = None

    def __str__(self) -> str:
        return f"{self.segmented} segmented, {self.kept} already done, {len(self.failed)} failed."


class Batch:
    """A batch that has been checked as far as it can be without reading an image.

    Parameters
    ----------
    inputs : path-like or sequence of path-like
        Files and folders.
    out : path-like
        The folder for the results.
    settings : Settings
    select : Selection, optional
    reading : Reading, optional
    mask : path-like or False, optional
        One mask, or a folder of them. False runs without one although the settings were made with one.
    priors : sequence of path-like
        Prior probability maps in the order of the classes, each a file or a folder.
    outputs : sequence of str
        Any of ``memberships``, ``fractions``, ``bias``, ``corrected``, ``overlay``, ``rois``, ``geojson``.
    overwrite : bool
        Replace results that were made otherwise.
    protected : sequence of path-like
        Further files that must not be replaced, such as the one that the settings came from.
    """

    def __init__(
        self,
        inputs: PathLike | Sequence[PathLike],
        out: PathLike,
        settings: Settings,
        *,
        select: Selection | None = None,
        reading: Reading | None = None,
        mask: Any = None,
        priors: Sequence[PathLike] = (),
        outputs: Sequence[str] = (),
        overwrite: bool = False,
        protected: Sequence[PathLike] = (),
    ) -> None:
        out, self._reading = Path(out), reading or Reading()
        for name in set(outputs) - set(OUTPUTS):
            raise ValueError(f"there is no output {name!r}. {suggest(name, OUTPUTS)}")
        if settings.objects is None and set(outputs) & set(OF_OBJECTS):
            settings = replace(settings, objects={})
        settings = settings.checked()
        if settings.objects and settings.objects["classes"]:
            class_numbers(settings.objects["classes"], _known_classes(settings))
        inputs = [inputs] if isinstance(inputs, str | os.PathLike) else inputs
        paths, maps = list(map(Path, inputs)), list(map(Path, priors))
        self._inputs = Inputs(paths, select or Selection(), self._reading, mask, maps, passed_over=[out])
        self._inputs.require_mask(settings)
        if settings.with_priors and not maps:
            raise ValueError(Message("the settings were made with prior maps", Remedy("priors")))
        self._settings = replace(settings, masked=self._inputs.masked, with_priors=bool(maps))
        self._companions = {"mask": self._inputs.masked, "priors": bool(priors)}
        files = self._inputs.files | {Path(path).resolve() for path in protected}
        for folder in out.resolve(), *out.resolve().parents:
            if folder in files and identify(folder):
                raise ValueError(f"the folder for the results is inside the input {folder.name}")
        wanted = {"settings", "labels", *outputs, *["objects"] * (settings.objects is not None)}
        self._kinds = [kind for kind in KINDS if kind in wanted]
        self._results = Results(out, lambda path: path.resolve() in files)
        request = labels_identity(settings) | self._reading.identity
        self._planner = Planner(self._results, request, objects_identity(settings), self._kinds, overwrite)

    def __len__(self) -> int:
        return len(self._inputs.items)

    def run(
        self,
        progress: Callable[[float], object] | None = None,
        say: Say | None = None,
        word: Callable[[Message], str] = str,
    ) -> Outcome:
        """Segment every image, then write the tables, the settings and the page.

        Parameters
        ----------
        progress : callable, optional
            Called often, on the calling thread, with the fraction done. Raise any exception in it to cancel:
            finished images keep their results, and the same batch resumes from there.
        say : callable, optional
            Called on the calling thread with a level (``"info"``, ``"warning"`` or ``"error"``) and a line.
        word : callable, optional
            Turns each `Message` into text, for `say` and for the tables. It may name the options otherwise.
        """

        def worded(text: str) -> str:
            return word(Message.of(text))

        progress, say = progress or (lambda fraction: None), say or (lambda level, line: None)
        outcome, failures, total = Outcome(), {}, len(self)
        warned: Counter[str] = Counter()
        made: dict[str, bool] = {}  # Whether each image that has its result got it in this run.
        with self._results.claiming(self._inputs.items) as stems:
            self._planner.begin(stems, self._companions)
            for level, line in [*(("warning", note) for note in self._settings.notes), *self._inputs.remarks]:
                say(level, worded(line))
            turns = schedule(stems, self._prepare, self._carry_out, lambda done: progress(done / total))
            with closing(turns):
                for number, (item, done) in enumerate(turns, 1):
                    try:
                        written, notes = done.result()
                        notes = list(map(worded, notes))
                    except Exception as error:  # Whatever one file does, the others deserve their turn.
                        outcome.failed[item.name] = why = worded(explain(error))
                        failures[stems[item]] = (item, why)
                        say("error", f"[{number}/{total}] Error: {item.name}: {why}")
                        continue
                    made[stems[item]] = bool(written)
                    warned.update(notes)
                    for note in (note for note in notes if warned[note] <= _REPEATS):
                        say("warning", f"{item.name}: {note}")
                    say("info", f"[{number}/{total}] {item.name}: {written or 'already done'}")
            for note in (note for note in warned if warned[note] > _REPEATS):
                say("warning", f"{counted(warned[note] - _REPEATS, 'more image')}: {note}")
            saved = self._reading.saved_in(self._settings) if len(failures) < total else None
            outcome.files, outcome.page, doubts = summarise(self._results, failures, saved, say, worded)
        if "objects" in self._kinds:
            outcome.failed |= {
                item.name: doubts[stem] for item, stem in stems.items() if stem in doubts and stem in made
            }
            made = {stem: new for stem, new in made.items() if stem not in doubts}
        outcome.segmented = sum(made.values())
        outcome.kept = len(made) - outcome.segmented
        return outcome

    def _prepare(self, item: Item, stem: str) -> tuple[Task, Loaded | None]:
        """Compare the folder with what is asked, and read the image if there is anything to do."""
        task = self._planner.plan(item, stem, self._inputs.sources(item, [stem]))
        return task, self._inputs.load(item, self._settings, [stem]) if task.missing else None

    def _carry_out(
        self, item: Item, task: Task, loaded: Loaded | None, progress: Callable[[float], object]
    ) -> tuple[str, list[str]]:
        """Do a task. Returns what it wrote, in words, and its warnings."""
        record = task.record
        if loaded is None:
            self._results.keep(task.stem, record)
            return "", []
        with staging(self._results.folder) as stage:
            products = produce(item, loaded, self._kinds, stage, progress)
            # Weighted sizes and objects from an earlier run stay true as long as the labels do.
            keeps_objects = record.objects is not None and "objects" not in self._kinds
            for name, table in products.tables.items():
                stays = name == "measurements" or (name == "images" and keeps_objects)
                earlier = record.tables.get(name, {}) if stays else {}
                record.tables[name] = table | {k: v for k, v in earlier.items() if k not in table}
            record.warnings = list(dict.fromkeys([*record.warnings * keeps_objects, *products.warnings]))
            if not keeps_objects:
                record.object_classes = products.object_classes
            drafts = {name: products.drafts[kind] for kind, name in task.missing.items()}
            preview = None if keeps_objects else products.preview
            self._results.publish(task.stem, record, drafts, task.stale, preview)
        counts = products.tables["images"].get("objects")
        found = "" if counts is None else f", {counted(sum(counts), 'object')}"
        specimen = loaded.specimen
        return f"{specimen.axes} {specimen.data.shape} -> {list(drafts)[-1]}{found}", products.warnings


def _known_classes(settings: Settings) -> dict[int, str] | None:
    if settings.model is not None:
        return class_names(settings.model)
    count = settings.parameters.get("n_clusters")
    return {k: f"class {k}" for k in range(1, count + 1)} if isinstance(count, int) else None
