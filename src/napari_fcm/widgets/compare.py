"""Runs several methods on one image, and shows them side by side with their scores."""

import contextlib
import copy
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from magicgui.widgets import CheckBox
from napari.components import ViewerModel

from .. import engine
from ..engine._compute.progress import reporting
from .arrays import Pixels, load_if_small
from .evaluate import titled
from .fields import MethodsChoice
from .jobs import Progress, Work, describe, part
from .outputs import Publisher
from .panel import Panel
from .results import labels_output
from .subject import SubjectForm, reference_choice
from .table import ResultsTable

_WITH_REFERENCE = ["accuracy", "ari", "dice"]
_WITHOUT = ["partition_coefficient", "xie_beni", "calinski_harabasz", "davies_bouldin"]


def _warm_up(run: Callable[..., object], image: Any, axes: str) -> None:
    """Segment a thumbnail, so that loading or compiling a method's kernels is not counted as its time."""
    if isinstance(image, np.ndarray):
        steps = [
            {"T": n, "C": 1}.get(letter, -(-n // 64)) for n, letter in zip(image.shape, axes, strict=True)
        ]
        with contextlib.suppress(ValueError):  # The real run says what is wrong, if anything is.
            run(image[tuple(slice(None, None, step) for step in steps)])


class CompareMethods(Panel):
    """Makes a labels layer and a row of scores for each chosen method, at its defaults."""

    def __init__(self, napari_viewer: ViewerModel | None = None) -> None:
        super().__init__(napari_viewer, "Compare")
        self.reference = reference_choice(self.viewer, "none")
        self.methods = MethodsChoice()
        self.inputs = SubjectForm(self.viewer, self.reference)
        self.side_by_side = CheckBox(
            value=True,
            text="Side by side",
            tooltip="Give each visible layer its own tile.",
        )
        self.table = ResultsTable(self, "comparison")
        self.arrange(
            [self.inputs.main, self.methods], [self.inputs.more, self.side_by_side, self.table], fill=True
        )
        self.side_by_side.changed.connect(self._lay_out)

    def prepare(self) -> Work:
        subject, methods, count = self.inputs.subject(), self.methods.required(), self.inputs.n_clusters
        reference = self.reference.value and Pixels.of(self.reference.value, subject.grid)
        metrics = (_WITH_REFERENCE if reference else []) + _WITHOUT
        publish, tiled = Publisher(self.viewer, subject.grid), self.side_by_side.value

        def work(progress: Progress) -> Iterator[Callable[[], object]]:
            image, mask = subject.read(progress)
            truth = reference and load_if_small(reference.labels(subject.grid), progress)
            rows: list[dict[str, Any]] = []
            notes: list[str] = []
            for number, method in enumerate(methods):
                step = part(progress, number, len(methods))
                settings = {"n_clusters": count, "method": method, **subject.geometry}
                run: Callable[..., Any] = partial(engine.segment, **settings)
                _warm_up(partial(run, progress=part(step, 0, 100)), image, subject.geometry["axes"])
                start = time.perf_counter()
                try:
                    result = run(image, mask=mask, progress=part(step, 0, 3))
                except ValueError as error:  # The other methods may still suit this image.
                    notes.append(f"Error: {method}: {describe(error)}")
                    continue
                output = labels_output(method, subject, result, part(step, 1, 3))
                cost = {"iterations": int(np.max(result.n_iter)), "seconds": time.perf_counter() - start}
                with reporting(part(step, 2, 3)):
                    # A copy, so that no method's memberships stay in memory.
                    scores = engine.evaluate(
                        copy.copy(result), truth, mask=mask, image=image, metrics=metrics
                    )
                scored = list(titled(scores).items())
                rows.append({"method": method, **dict(scored[:1]), **cost, **dict(scored[1:])})
                rows[-1]["layer"] = subject.grid.name
                notes += [f"{method}: {warning}" for warning in result.warnings[:1]]
                output.style["opacity"] = 1
                yield publish(output)
                columns = {name: [row[name] for row in rows] for name in rows[0]}
                yield partial(self.table.display, columns)
            if rows and tiled:
                yield self._lay_out
            notes.sort(key=lambda note: not note.startswith("Error"))
            more = [f"…and {len(notes) - 3} more."] * (len(notes) > 3)  # The dock must stay on the screen.
            yield lambda: self.status.say("\n".join(notes[:3] + more))

        return work

    def _lay_out(self) -> None:
        """Tile the visible layers, each with its name, or go back to the single view."""
        tiled = self.side_by_side.value
        for layer in self.viewer.layers:
            layer.name_overlay.visible = tiled and layer.visible
        self.viewer.canvas.grid.update({"stride": 1, "shape": (-1, -1), "enabled": tiled})
        self.viewer.fit_to_view()
