"""An image as the steps see it, whether it comes from a file or from a viewer's layers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..engine._arrays.axes import Layout
from ..io import units
from ..io.image import CHANNELS
from ..io.settings import Settings
from .wording import counted

_COLOURS = ("red", "green", "blue")
#: The entry of `Model.described` that names the channels of a model that was fitted on all of them.
FITTED_ON = "channel_names"


@dataclass(frozen=True, eq=False)
class Specimen:
    """An image with every channel that is to be measured.

    Attributes
    ----------
    data : ndarray, dask array or None
        None if there are only labels to split or measure.
    axes, spacing, mask, priors
        As for `segment`.
    channel_names : sequence of str, optional
    times : sequence of float, optional
        Each frame's time, in seconds.
    unit : str, optional
        The unit of `spacing`.
    """

    data: Any
    axes: str
    spacing: Sequence[float] | None = None
    channel_names: Sequence[str] | None = None
    times: Sequence[float] | None = None
    mask: Any = None
    priors: Any = None
    unit: str | None = None

    @property
    def layout(self) -> Layout:
        return Layout.of(self.data.shape, self.axes)

    @property
    def label_axes(self) -> str:
        return "".join(letter for letter in self.axes.upper() if letter not in CHANNELS)

    @property
    def model_spacing(self) -> Sequence[float] | None:
        """The spacing in the one unit that models are fitted and applied in, micrometres."""
        if self.spacing is None or (self.unit is None and set(self.spacing) == {1}):
            return None
        factor = units.factor(self.unit, "µm") if units.is_known(self.unit) else 1
        return [step * factor for step in self.spacing]

    def named(self, settings: Settings) -> "Specimen":
        """With the settings' names for the channels. A file that has those very names knows their order."""
        names = settings.channel_names
        if self.data is None or not names or set(names) == set(self.channel_names or ()):
            return self
        if len(names) != (count := self.layout.n_channels):
            advice = "; --pattern joins files that hold one channel each" if count == 1 else ""
            named = counted(len(names), "channel")
            raise ValueError(f"the settings name {named}, but the image has {count}{advice}")
        return replace(self, channel_names=names)

    def channel_number(self, channel: str | int) -> int:
        """The place of a channel, from its name or its number."""
        if self.data is None:
            raise ValueError(f"there is no image to take channel {channel!r} from")
        count = self.layout.n_channels
        names = list(self.channel_names or (_COLOURS[:count] if "S" in self.axes.upper() else ()))
        if channel in names:
            return names.index(str(channel))
        folded = [name.casefold() for name in names]
        if isinstance(channel, str) and folded.count(channel.casefold()) == 1:
            return folded.index(channel.casefold())
        if str(channel).isdecimal() and int(channel) < count:
            return int(channel)
        if count > 1:
            advice = "" if names else "; --channel-names names them"
        else:
            advice = "; --axes can say that an axis holds channels, and --pattern joins files"
        raise ValueError(f"there is no channel {channel!r}: the image has {self.describe_channels()}{advice}")

    def describe_channels(self) -> str:
        count = self.layout.n_channels
        if not self.channel_names:
            return "one channel, without a name" if count == 1 else f"channels 0 to {count - 1}"
        listed = ", ".join(f"{number} ({name})" for number, name in enumerate(self.channel_names))
        return f"channel{'s' * (count > 1)} {listed}"

    def segmented(self, settings: Settings, order: Sequence[str] = ()) -> "Specimen":
        """Only the channels that the settings segment. A single one has no channel axis.

        If that is all of them, and `order` or the model has the same names, they come in that order.
        """
        whole = self.named(settings)
        order = order or getattr(settings.model, "described", {}).get(FITTED_ON, ())
        wanted = settings.some_channels or (order if set(order) == set(whole.channel_names or ()) else ())
        numbers = [whole.channel_number(channel) for channel in wanted]
        if len(set(numbers)) < len(numbers):
            raise ValueError(f"a channel is given twice in {list(wanted)}")
        axes = self.axes.upper()
        at = next((index for index, letter in enumerate(axes) if letter in CHANNELS), None)
        if at is None or not numbers or numbers == list(range(self.data.shape[at])) != [0]:
            return whole
        names = whole.channel_names and [whole.channel_names[number] for number in numbers]
        data = self.data[(*[slice(None)] * at, numbers if len(numbers) > 1 else numbers[0])]
        if isinstance(data, np.ndarray):
            data = np.ascontiguousarray(data)
        axes = axes[:at] + "C" * (len(numbers) > 1) + axes[at + 1 :]
        return replace(whole, data=data, axes=axes, channel_names=names)
