"""What the Segment widget is asked to do, as a snapshot that a job can work from."""

from dataclasses import dataclass, replace

from ....batch import classify
from ....io import Settings
from ...jobs import Progress
from ...layers.arrays import load
from ...layers.outputs import Recipe
from ...layers.plane import Plane
from ...layers.subject import Subject
from ...warmup import await_kernels, kernels_for
from .preview import Previewed
from .training import Course


@dataclass(frozen=True)
class Order:
    """`recipe` lacks only its settings, since a model may have to be fitted first."""

    subject: Subject
    unaided: Settings
    course: Course | None
    recipe: Recipe

    def await_kernels(self, progress: Progress) -> None:
        await_kernels(progress, *(["strokes"] if self.course else kernels_for(self.unaided)))

    def settings(self, progress: Progress) -> Settings:
        model = self.course and self.course.model(progress)
        return self.subject.settings(model=model) if model else self.unaided

    def recipe_with(self, settings: Settings, rest: Recipe | None = None) -> Recipe:
        """`rest` gives the objects, the measurements, and the channels that only they use."""
        settings, pattern = self.subject.for_files(settings), self.recipe.pattern
        if rest is not None:
            other, pattern = rest.settings, rest.pattern or pattern
            settings = replace(settings, objects=other.objects, measurements=other.measurements)
            if other.channel_names:
                own = self.subject.picked if len(self.subject.channels) < self.subject.n_channels else None
                channels = other.channels if own is None else own
                settings = replace(settings, channels=channels, channel_names=other.channel_names)
        return self.recipe._replace(settings=settings, pattern=pattern)

    def preview(self, uncertainty: bool, plane: Plane, progress: Progress) -> Previewed:
        self.await_kernels(progress)
        if self.course and (taught := self.course.preview(plane, uncertainty, progress)):
            return taught
        flat = plane.subject().specimen(progress)
        result = classify(replace(flat, data=load(flat.data, progress)), self.unaided, progress)
        return Previewed(result.labels, result=result)
