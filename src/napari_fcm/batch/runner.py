"""Runs a batch, and carries on past a bad file."""

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path

from ..engine.deep.weights import require_weights
from ..engine.image import Image
from ..engine.messages import Message, Remedy, counted
from ..engine.parameters import suggest
from ..engine.types import Progress
from ..io.atomic import PathLike, staging
from ..io.formats import identify
from ..io.paths import real_path
from ..io.settings import Settings
from .classes import class_names, class_numbers
from .derivatives import is_derivative
from .errors import explain
from .inputs import Inputs
from .items import Item
from .log import Log, Say
from .naming import KINDS, OF_OBJECTS, OUTPUTS
from .outputs import produce
from .planning import Planner, Task
from .polarity import decide_polarity
from .positives import with_objects_for_cut
from .reading import Reading
from .records import labels_identity, objects_identity
from .results import Results
from .scheduler import schedule
from .selection import Selection
from .summary import current_results, summarise
from .tables import changes_in_words, tissues_in_words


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
        mask: PathLike | bool | None = None,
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
        settings = with_objects_for_cut(settings).checked()
        if settings.model and settings.model.deep:
            require_weights()  # One error, and not one for each image.
        if settings.objects and settings.objects["classes"]:
            class_numbers(settings.objects["classes"], _known_classes(settings))
        inputs = [inputs] if isinstance(inputs, str | os.PathLike) else inputs
        paths, maps = list(map(Path, inputs)), list(map(Path, priors))
        self._inputs = Inputs(
            paths, select or Selection(), self._reading, mask, maps, passed_over=[out], brain=settings.brain
        )
        self._inputs.require_mask(settings)
        if settings.with_priors and not maps:
            raise ValueError(Message("the settings were made with prior maps", Remedy("priors")))
        self._settings = replace(
            settings, masked=self._inputs.masked and not settings.brain, with_priors=bool(maps)
        )
        # Some brains may have a mask and others not, so those are compared image by image.
        self._companions = {"priors": bool(priors)} | (
            {} if settings.brain else {"mask": self._inputs.masked}
        )
        files = self._inputs.files | {real_path(Path(path)) for path in protected}
        for folder in real_path(out), *real_path(out).parents:
            if folder in files and identify(folder):
                raise ValueError(f"the folder for the results is inside the input {folder.name}")
        wanted = {"settings", "labels", *outputs, *["objects"] * (settings.objects is not None)}
        wanted |= {"mask"} if settings.brain else set()
        self._kinds = [kind for kind in KINDS if kind in wanted]
        self._results = Results(out, lambda path: real_path(path) in files)
        request = labels_identity(settings) | self._reading.identity
        bids = self._inputs.is_bids and is_derivative(out)
        self._planner = Planner(
            self._results, request, objects_identity(settings), self._kinds, overwrite, bids
        )

    def __len__(self) -> int:
        return len(self._inputs.items)

    def run(
        self,
        progress: Progress | None = None,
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
        log = Log(len(self), say, worded)
        with self._results.claiming(self._inputs.items) as stems:
            self._planner.begin(stems, self._companions)
            for level, line in [*(("warning", note) for note in self._settings.notes), *self._inputs.remarks]:
                log.say(level, line)
            self._segment(stems, {}, log, lambda done: progress(done / len(self)))
            if "objects" in self._kinds:
                self._follow_the_clearest(stems, log, lambda done: progress(1))
            log.count_repeats()
            saved = self._reading.saved_in(self._settings) if log.made else None
            files, page, doubts = summarise(self._results, log.failures, saved, log.say, worded)
        if "objects" not in self._kinds:
            doubts = {}
        errors = {stem: why for stem, why in doubts.items() if stem in log.made}
        errors |= {stem: record.error for stem, record in log.failures.items()}
        made = [is_new for stem, is_new in log.made.items() if stem not in errors]
        failed = {item.name: errors[stem] for item, stem in stems.items() if stem in errors}
        return Outcome(sum(made), len(made) - sum(made), failed, files, page)

    def _follow_the_clearest(self, stems: Mapping[Item, str], log: Log, progress: Progress) -> None:
        """Make the objects again in the images that took the other class than the clearest ones did."""
        with self._results.locked():
            self._results.refresh()
        outvoted = decide_polarity(current_results(self._results)[0]).outvoted
        again = {item: stem for item, stem in stems.items() if stem in outvoted and stem in log.made}
        if again:
            log.restart(len(again), f"Taking the clearest images' class for {counted(len(again), 'image')}.")
            self._segment(again, outvoted, log, progress)

    def _segment(
        self, stems: Mapping[Item, str], object_classes: Mapping[str, int], log: Log, progress: Progress
    ) -> None:
        def prepare(item: Item, stem: str) -> tuple[Task, Image | None]:
            """Compare the folder with what is asked, and read the image if there is anything to do."""
            task = self._planner.plan(
                item, stem, self._inputs.sources(item, [stem]), object_classes.get(stem)
            )
            if not task.missing:
                return task, None
            image, settings = self._inputs.load(item, self._settings, [stem])
            return replace(task, settings=settings), image

        def carry_out(item: Item, task: Task, image: Image | None, report: Progress) -> tuple[str, list[str]]:
            if image is None:
                self._results.keep(task.stem, task.record)
                return "", []
            return self._carry_out(item, task, image, report, log.worded)

        with closing(schedule(stems, prepare, carry_out, progress)) as finished:
            for item, done in finished:
                try:
                    written, notes = done.result()
                except Exception as error:  # Whatever is wrong with one file, the others go on.
                    log.failed(stems[item], self._results.fail(stems[item], item, log.worded(explain(error))))
                else:
                    log.finished(stems[item], item.name, written, notes)

    def _carry_out(
        self, item: Item, task: Task, image: Image, progress: Progress, worded: Callable[[str], str]
    ) -> tuple[str, list[str]]:
        """Do a task. Returns what it wrote, in words, and its warnings."""
        record = task.record
        with staging(self._results.folder) as stage:
            outputs = produce(item, image, task.settings, task.wanted, stage, progress, task.object_class)
            notes = list(map(worded, outputs.warnings))
            # Weighted sizes and objects from an earlier run stay true as long as the labels do.
            keeps_objects = record.objects is not None and "objects" not in self._kinds
            for name, table in outputs.tables.items():
                stays = name == "measurements" or (name == "images" and keeps_objects)
                earlier = record.tables.get(name, {}) if stays else {}
                record.tables[name] = table | {k: v for k, v in earlier.items() if k not in table}
            record.warnings = list(dict.fromkeys([*record.warnings * keeps_objects, *notes]))
            if not keeps_objects:
                record.object_classes, record.vote = outputs.object_classes, outputs.vote
            record.names |= task.missing
            drafts = {name: outputs.drafts[kind] for kind, name in task.missing.items()}
            preview = None if keeps_objects else outputs.preview
            edited = self._results.publish(task.stem, record, drafts, task.stale, preview)
        notes += [f"{path.name} had been edited, so it was moved to {path.parent}" for path in edited]
        counts = outputs.tables["images"].get("objects")
        found = "" if counts is None else f", {counted(sum(counts), 'object')}"
        for name, volume in tissues_in_words(outputs.tables["measurements"]).items():
            found += f", {name} {volume}"
        if changes := changes_in_words(outputs.tables["images"]):
            found += f"; {changes}"
        return f"{image.axes} {image.data.shape} -> {list(drafts)[-1]}{found}", notes


def _known_classes(settings: Settings) -> dict[int, str] | None:
    if settings.model is not None:
        return class_names(settings.model)
    count = settings.parameters.get("n_clusters")
    return {k: f"class {k}" for k in range(1, count + 1)} if isinstance(count, int) else None
