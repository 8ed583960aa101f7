"""Runs a batch: decides what is left to do, reads ahead, and carries on past a bad file."""

import functools
import json
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..engine._arrays.inputs import is_lazy
from ..io.atomic import staging, sweep
from ..io.formats import identify
from ..io.settings import save_settings
from ..io.sources import Source, find_sources, fingerprint
from ..io.tables import write_csv
from .companions import Companions
from .console import explain, progress_bar, say
from .products import KINDS, extension_of, produce
from .request import Loaded, Request
from .results import Record, Results

_ADVICE = "give --overwrite to replace it, or another --out"


@dataclass(frozen=True)
class _Task:
    """What is left to do for one image: the record to extend, and the outputs to write and to remove."""

    record: Record
    missing: dict[str, str]
    stale: list[str]
    loaded: Loaded | None


class Batch:
    """A batch that has been checked as far as it can be without reading an image."""

    def __init__(
        self,
        inputs: Sequence[Path],
        out: Path,
        request: Request,
        mask: Path | None = None,
        settings: Path | None = None,
        *,
        recursive: bool = False,
        overwrite: bool = False,
    ) -> None:
        self._request, self._overwrite = request, overwrite
        self._identity = json.loads(json.dumps(request.identity))  # As it would come back from a record.
        self._results = Results(out)
        self._withdraw_summaries = functools.cache(self._results.withdraw_summaries)  # Once is enough.
        self._masks = Companions(mask, "mask") if mask else None
        self._fingerprint_mask = functools.lru_cache(maxsize=1)(Source.fingerprint)

        @functools.cache
        def results_in(folder: Path) -> set[str]:
            return {name for record in Results(folder).records.values() for name in record.outputs}

        def is_no_input(path: Path) -> bool:
            is_mask = self._masks is not None and self._masks.is_one(path)
            return is_mask or path.name in results_in(path.parent) or path.resolve() == out.resolve()

        self._sources, passed = find_sources(inputs, recursive, is_no_input)
        self._unsearched = [path for path in passed if path.is_dir()]
        if foreign := [path for path in passed if not path.is_dir()]:
            say(
                f"Warning: passing over {len(foreign)} image(s) of other formats, such as {foreign[0]}: "
                "convert them to OME-TIFF or NIfTI."
            )
        if not self._sources:
            hint = "; --recursive searches subfolders" if self._unsearched else ""
            raise ValueError(f"there is no image in {', '.join(map(str, inputs))}{hint}")
        read = [*self._sources, *(self._masks.sources if self._masks else [])]
        self._inputs = {path.resolve() for source in read for path in source.paths}
        self._inputs |= {settings.resolve()} if settings else set()
        for folder in out.resolve(), *out.resolve().parents:
            if folder in self._inputs and identify(folder):
                raise ValueError(f"--out is inside the input {folder.name}")
        self._stems = self._results.assign_stems(self._sources)
        if not overwrite:
            self._refuse_other_settings()

    def _refuse_other_settings(self) -> None:
        """Refuse before any work is done, so that a cohort never ends up with a mixture."""
        for source, stem in self._stems.items():
            record = self._results.records.get(stem)
            if record and record.request != self._identity and self._results.existing(record.outputs):
                changes = ", ".join(
                    f"{name} was {record.request[name]}, now {value}"
                    for name, value in self._identity.items()
                    if record.request.get(name, value) != value
                )
                raise ValueError(
                    f"{self._results.folder} has a result for {source.name} made with other settings "
                    f"({changes}): {_ADVICE}"
                )

    def run(self, quiet: bool = False) -> int:
        """Segment every image, write the tables and the settings, and return the number of failures."""
        self._results.folder.mkdir(parents=True, exist_ok=True)
        sweep(self._results.folder)
        total, failed, kept = len(self._sources), [], 0
        if self._unsearched and not quiet:
            say(f"Passing over {len(self._unsearched)} subfolder(s); --recursive searches them.")
        with progress_bar(total, quiet) as bar, ThreadPoolExecutor(1, "napari-fcm-reader") as reader:
            ahead: Future[_Task] = reader.submit(self._prepare, self._sources[0])
            for index, source in enumerate(self._sources):
                bar.set_description_str(source.stem)
                current = ahead
                if index + 1 < total:
                    current.exception()  # Wait, so that no more than two images are ever in memory.
                    ahead = reader.submit(self._prepare, self._sources[index + 1])
                try:
                    written = self._carry_out(source, current.result(), bar, index)
                except Exception as error:  # Whatever one file does, the others deserve their turn.
                    failed.append(source.name)
                    say(f"[{index + 1}/{total}] Error: {source.name}: {explain(error)}")
                else:
                    kept += not written
                    if not quiet:
                        say(f"[{index + 1}/{total}] {source.name}: {written or 'already done'}")
                bar.update(index + 1 - bar.n)
        summaries = self._summarise(len(failed) < total)
        if failed or not quiet:
            say(f"{total - kept - len(failed)} segmented, {kept} already done, {len(failed)} failed.")
        if summaries and not quiet:
            say(f"See {', '.join(map(str, summaries))}.")
        return len(failed)

    def _prepare(self, source: Source) -> _Task:
        """Compare the folder with what is asked, and read the image if there is anything to do."""
        if not source.paths[0].exists():
            raise FileNotFoundError("no such file or folder")
        stem, results, request = self._stems[source], self._results, self._request
        names = {kind: f"{stem}_{kind}{extension_of(kind, source)}" for kind in KINDS}
        wanted = {
            kind: name for kind, name in names.items() if kind in ("settings", "labels", *request.extras)
        }
        mask = self._masks.of(source, [stem, source.stem]) if self._masks else None
        inputs = {"image": source.fingerprint(), "mask": self._fingerprint_mask(mask) if mask else None}
        record = Record(source.key, source.name, self._identity, inputs, request.object_class, {}, {})
        earlier = results.records.get(stem)
        present = results.existing(list({*wanted.values(), *(earlier.outputs if earlier else ())}))
        stale = {
            name: why for name in sorted(present) if (why := self._objection(name, earlier, record, wanted))
        }
        for name, why in stale.items():
            if self._is_input(results.folder / name):
                raise ValueError(f"its result would replace the input {name}: give another --out")
            if not self._overwrite:
                raise FileExistsError(f"{results.folder / name} {why}: {_ADVICE}")
        if earlier and (earlier.request, earlier.inputs) == (record.request, record.inputs):
            record.outputs = {name: earlier.outputs[name] for name in present if name not in stale}
            record.tables = dict(earlier.tables)
            if "objects" not in wanted:
                record.object_class = earlier.object_class
                if names["objects"] not in record.outputs:
                    record.tables.pop("objects", None)
        missing = {kind: name for kind, name in wanted.items() if name not in record.outputs}
        return _Task(record, missing, list(stale), request.load(source, mask) if missing else None)

    def _objection(self, name: str, earlier: Record | None, record: Record, wanted: dict[str, str]) -> str:
        """Why a file that is there cannot stand as part of this result, or "" if it can."""
        if earlier is None or name not in earlier.outputs:
            return "exists, with no record of how it was made"
        if earlier.request != record.request:
            return "was made with other settings"
        for role, digest in record.inputs.items():
            if earlier.inputs[role] != digest:
                return f"was made from another {role}, or another version of it"
        if name == wanted.get("objects") and earlier.object_class != record.object_class:
            return "was made from another class"
        if name in wanted.values() and fingerprint(self._results.folder / name) != earlier.outputs[name]:
            return "has been changed since it was written"
        return ""

    def _carry_out(self, source: Source, task: _Task, bar: Any, index: int) -> str:
        """Do a task, and name what it wrote."""
        stem = self._stems[source]
        if task.loaded is None:
            self._results.keep(stem, task.record)
            return ""
        chunked = is_lazy(task.loaded.image.data)

        def progress(fraction: float) -> None:
            bar.update(index + fraction * (0.2 if chunked else 0.9) - bar.n)

        with staging(self._results.folder) as stage, _chunk_bars(bar) if chunked else nullcontext():
            products = produce(source, task.loaded, self._request, stage, progress)
            for name, table in products.tables.items():
                # Weighted sizes from a run with --memberships stay true as long as the labels do.
                earlier = task.record.tables.get(name, {}) if name == "measurements" else {}
                task.record.tables[name] = table | {k: v for k, v in earlier.items() if k not in table}
            self._withdraw_summaries(self._is_input)
            drafts = {name: products.drafts[kind] for kind, name in task.missing.items()}
            self._results.publish(stem, task.record, drafts, task.stale)
        for note in products.warnings:
            say(f"Warning: {source.name}: {note}")
        return f"{task.loaded.image.axes} {task.loaded.image.data.shape} -> {list(drafts)[-1]}"

    def _is_input(self, path: Path) -> bool:
        return path.resolve() in self._inputs

    def _summarise(self, succeeded: bool) -> list[Path]:
        writers = {
            f"{name}.csv": functools.partial(write_csv, columns=table)
            for name, table in self._results.tables().items()
        }
        if succeeded:
            writers["settings.json"] = functools.partial(save_settings, parameters=self._request.saved)
        return [self._results.summarise(name, write, self._is_input) for name, write in writers.items()]


def _chunk_bars(bar: Any) -> Any:
    """A second bar, for each pass over a lazy volume on dask's own threads."""
    from tqdm.dask import TqdmCallback

    return nullcontext() if bar.disable else TqdmCallback(desc="blocks", leave=False, delay=1)
