"""What the step Find is asked to do, in a form that a job can work from."""

from dataclasses import dataclass, replace

from ....batch import classify
from ....engine.types import Progress
from ....io import Settings
from ...layers.arrays import load
from ...layers.image_layers import ImageLayers, with_diameter_scaled
from ...layers.outputs import Workflow
from ...layers.plane import Plane
from ...warmup import await_kernels, kernels_for
from ..results import background_of
from .preview import Previewed
from .training import Training


@dataclass(frozen=True)
class Task:
    """`unaided` are the settings without strokes. `workflow` gets its own once any model is fitted."""

    inputs: ImageLayers
    unaided: Settings
    training: Training | None
    workflow: Workflow

    def await_kernels(self, progress: Progress) -> None:
        await_kernels(progress, *(["strokes"] if self.training else kernels_for(self.unaided)))

    def settings(self, progress: Progress) -> Settings:
        model = self.training and self.training.model(progress)
        return self.inputs.settings(model=model, brain=self.unaided.brain) if model else self.unaided

    def workflow_with(self, settings: Settings) -> Workflow:
        parameters = with_diameter_scaled(settings.parameters, self.inputs.grid.length_in_batch)
        return self.workflow._replace(
            settings=self.inputs.for_files(replace(settings, parameters=parameters))
        )

    def preview(self, uncertainty: bool, plane: Plane, progress: Progress) -> Previewed:
        self.await_kernels(progress)
        if self.training and (taught := self.training.preview(plane, uncertainty, progress)):
            return taught
        flat, settings = plane.read(progress), replace(self.unaided, brain=False)  # A plane is no brain.
        result = classify(replace(flat, data=load(flat.data, progress)), settings, progress)
        return Previewed(result.labels, background_of(result), result=result, relabel=result.relabel)
