"""Runs several methods on one image, and shows them side by side with their scores."""

import copy
import math
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from magicgui.widgets import CheckBox
from napari.components import ViewerModel
from napari.layers import Layer

from .. import engine
from ..engine.compute.progress import reporting
from .arrays import Pixels, load_if_small
from .evaluate import titled
from .fields import MethodsChoice
from .jobs import Progress, Work, describe, part
from .outputs import Publisher
from .panel import Panel
from .results import labels_output
from .subject import SubjectForm, reference_choice
from .table import Table

_WITH_REFERENCE = ["accuracy", "ari", "dice"]
_WITHOUT = ["partition_coefficient", "xie_beni", "calinski_harabasz", "davies_bouldin"]


def _warm_up(method: str, image: Any, geometry: dict[str, Any], progress: Progress) -> None:
    """Segment a tiny ramp, so that loading or compiling a method's kernels is not counted as its time."""
    shape = [
        1 if letter == "T" else min(n, 16) for n, letter in zip(image.shape, geometry["axes"], strict=True)
    ]
    if (size := math.prod(shape)) >= 64:
        ramp = np.linspace(0, 1, size).reshape(shape)
        engine.segment(ramp + ramp.round(), 2, method, progress=lambda fraction: progress(0.0), **geometry)


class CompareMethods(Panel):
    """Makes a labels layer and a row of scores for each chosen method, at its defaults."""

    def __init__(self, napari_viewer: ViewerModel | None = None) -> None:
        super().__init__(napari_viewer, "Compare")
        self.reference = reference_choice(self.viewer, "none")
        self.methods = MethodsChoice()
        self.inputs = SubjectForm(self.viewer, self.reference, self.methods)
        self.side_by_side = CheckBox(
            value=True,
            text="Side by side",
            tooltip="Give each visible layer its own tile.",
        )
        self.table = Table(self, "comparison")
        self._shown: list[Layer] = []
        self.arrange([self.inputs.main], [self.inputs.more, self.side_by_side, self.table], fill=True)
        self.side_by_side.changed.connect(self._lay_out)

    def prepare(self) -> Work:
        subject, methods, count = self.inputs.subject(), self.methods.required(), self.inputs.n_clusters
        reference = self.reference.value and Pixels.of(self.reference.value, subject.grid)
        metrics = (_WITH_REFERENCE if reference else []) + _WITHOUT
        publish = Publisher(self.viewer, subject.grid)

        def work(progress: Progress) -> Iterator[Callable[[], object]]:
            image, mask = subject.read(progress)
            truth = reference and load_if_small(reference.labels(subject.grid), progress)
            rows: list[dict[str, Any]] = []
            notes: list[str] = []
            for number, method in enumerate(methods):
                step = part(progress, number, len(methods))
                _warm_up(method, image, subject.geometry, step)
                start = time.perf_counter()
                try:
                    result = engine.segment(
                        image, count, method, mask, progress=part(step, 0, 2), **subject.geometry
                    )
                except ValueError as error:  # The other methods may still suit this image.
                    notes.append(f"Error: {method}: {describe(error)}")
                    continue
                output = labels_output(method, subject, result, part(step, 1, 2))
                cost = {"iterations": int(np.max(result.n_iter)), "seconds": time.perf_counter() - start}
                with reporting(lambda fraction, step=step: step(1.0)):
                    # A copy, so that no method's memberships stay in memory.
                    scores = engine.evaluate(
                        copy.copy(result), truth, mask=mask, image=image, metrics=metrics
                    )
                scored = list(titled(scores).items())
                lead = 1 + 2 * bool(reference)
                rows.append({"method": method, **dict(scored[:lead]), **cost, **dict(scored[lead:])})
                rows[-1]["layer"] = subject.grid.name
                notes += [f"{method}: {warning}" for warning in result.warnings[:1]]
                output.style["opacity"] = 1
                yield publish(output)
                columns = {name: [row[name] for row in rows] for name in rows[0]}
                yield lambda columns=columns: self.table.display(columns)
            if rows:
                yield lambda: self._show([subject.grid.layer, *publish.layers])
            yield lambda: self.status.say("\n".join(notes))

        return work

    def _show(self, layers: list[Layer]) -> None:
        self._shown = layers
        self._lay_out()

    def _lay_out(self) -> None:
        """Tile the visible layers, and name the compared ones."""
        if self._shown:
            for layer in self._shown:
                layer.name_overlay.visible = self.side_by_side.value
            self.viewer.canvas.grid.update(
                {"stride": 1, "shape": (-1, -1), "enabled": self.side_by_side.value}
            )
            self.viewer.fit_to_view()
