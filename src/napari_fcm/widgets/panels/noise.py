"""Adds seeded noise to an image layer."""

from collections.abc import Callable, Iterator

from napari.components import ViewerModel

from ... import engine
from ...engine.compute import reporting
from ...engine.parameters import Parameter
from ...engine.types import Progress
from ..controls.axes import LayerAndAxes
from ..controls.fields import ParameterForm
from ..controls.image_form import is_image
from ..controls.layer_fields import LayerChoice
from ..controls.panel import Panel
from ..jobs import Work
from ..layers.arrays import file_values, load
from ..layers.outputs import Output, Publisher

SEED = Parameter("seed", int, 0, "The same seed gives the same noise.", 0)


class AddNoise(Panel):
    """Makes a noisy copy of an image, in its dtype and units."""

    def __init__(self, napari_viewer: ViewerModel | None = None) -> None:
        super().__init__(napari_viewer, "Add noise")
        self.image = LayerChoice(self.viewer, is_image, "Image", "The layer to copy. It is not changed.")
        self.main = LayerAndAxes(self.viewer, self.image)
        self.parameters = ParameterForm([*engine.NOISE_PARAMETERS, SEED])
        self.arrange([self.main, self.parameters])

    def prepare(self) -> Work:
        grid, settings = self.main.grid(), self.parameters.values()
        seed = settings.pop("seed")
        if not any(settings.values()):
            raise ValueError("every strength is 0: try 0.02 for gaussian_var")
        data = file_values(grid.layer)
        settings |= {"axes": grid.axes + "S" * grid.layer.rgb, "rng": seed}
        style = {name: getattr(grid.layer, name) for name in ("rgb", "colormap", "contrast_limits", "gamma")}
        publish = Publisher(self.viewer, grid)

        def work(progress: Progress) -> Iterator[Callable[[], object]]:
            with reporting(progress):
                noisy = engine.add_noise(load(data, progress), **settings)
            yield publish(Output("noisy", "image", noisy, {"parameters": settings}, style))

        return work
