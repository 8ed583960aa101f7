"""Adds seeded noise to an image layer."""

from collections.abc import Callable, Iterator

from magicgui.widgets import LineEdit
from napari.components import ViewerModel

from ... import engine
from ...engine.compute import reporting
from ...engine.parameters import Parameter
from ...engine.types import Progress
from ..controls.axes import LayerAndAxes
from ..controls.fields import ParameterForm, read_numbers, text_field
from ..controls.image_form import is_image
from ..controls.layer_fields import LayerChoice
from ..controls.layout import column
from ..controls.panel import Panel
from ..jobs import Work
from ..layers.arrays import file_values, load
from ..layers.outputs import Output, Publisher

SEED = Parameter("seed", int, 0, "The same seed gives the same noise.", 0, label="Seed")


def range_field() -> LineEdit:
    """The field for the `value_range` of `add_noise`."""
    tooltip = "The two intensities that the strengths count as 0 and 1, such as: 0, 150"
    return text_field("Range", "automatic", tooltip)


class AddNoise(Panel):
    """Makes a noisy copy of an image, in its dtype and units."""

    def __init__(self, napari_viewer: ViewerModel | None = None) -> None:
        super().__init__(napari_viewer, "Add noise")
        self.image = LayerChoice(self.viewer, is_image, "Image", "The layer to copy. It is not changed.")
        self.main = LayerAndAxes(self.viewer, self.image)
        self.parameters = ParameterForm([*engine.NOISE_PARAMETERS, SEED])
        self.value_range = range_field()
        self.arrange([self.main, self.parameters, column(self.value_range)])

    def prepare(self) -> Work:
        grid, settings = self.main.grid(), self.parameters.values()
        seed = settings.pop("seed")
        if not any(settings.values()):
            raise ValueError("every strength is 0: try 0.02 for gaussian_var")
        data = file_values(grid.layer)
        settings |= {"axes": grid.axes + "S" * grid.layer.rgb, "rng": seed}
        settings["value_range"] = read_numbers(self.value_range) or None
        style = {name: getattr(grid.layer, name) for name in ("rgb", "colormap", "contrast_limits", "gamma")}
        publish = Publisher(self.viewer, grid)

        def work(progress: Progress) -> Iterator[Callable[[], object]]:
            with reporting(progress):
                noisy = engine.add_noise(load(data, progress), **settings)
            yield publish(Output("noisy", "image", noisy, {"parameters": settings}, style))

        return work
