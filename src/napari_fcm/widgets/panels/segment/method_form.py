"""The fields for a method, its parameters and its centres."""

import json
from collections.abc import Mapping
from typing import Any

from magicgui.widgets import CheckBox, ComboBox, LineEdit

from .... import engine
from ...controls.fields import ParameterForm, narrow
from ...controls.panel import Fold, Note, column


class MethodForm:
    """`fold` holds the fields, and emits `changed` with any of them."""

    def __init__(self, fixed_method: str | None) -> None:
        self.choice = narrow(
            ComboBox(
                label="Method",
                choices=[fixed_method] if fixed_method else list(engine.METHODS),
                value=fixed_method or engine.DEFAULT_METHOD,
                enabled=not fixed_method,
            )
        )
        self._about = Note()
        self.parameters = ParameterForm()
        self.centres = LineEdit(label="centers", tooltip="One intensity per class, such as: 120, 800, 2400")
        self.centres.native.setPlaceholderText("from the image")
        self.fixed = CheckBox(
            value=True, text="Keep these centres fixed", tooltip="Otherwise the fit only starts from them."
        )
        fields = column(self.choice), self._about, self.parameters, column(self.centres), self.fixed
        self.fold = Fold("Method and parameters", *fields)
        self.choice.changed.connect(self._declare, priority=1)
        self.centres.changed.connect(self._offer_fixing)
        self._declare()
        self._offer_fixing()

    def _declare(self) -> None:
        method = engine.get_method(self.choice.value)
        self._about.say(method.summary)
        self.choice.tooltip = method.title
        self.parameters.declare(method.parameters)

    def _offer_fixing(self) -> None:
        self.fixed.native.setVisible(bool(self.centres.value))

    def values(self) -> dict[str, Any]:
        """Keywords of `segment`. Centres set the number of classes too."""
        chosen = {"method": self.choice.value, **self.parameters.values()}
        try:
            centers = list(json.loads(f"[{self.centres.value}]"))
        except ValueError:
            raise ValueError("type the centres as numbers with commas between, such as: 120, 800") from None
        if not centers:
            return chosen
        fixed = {"max_iter": 0} if self.fixed.value else {}
        return chosen | {"centers": centers, "n_clusters": len(centers), **fixed}

    def fill(self, values: Mapping[str, Any]) -> None:
        """Show checked keywords of `segment`."""
        method, centers = engine.get_method(values["method"]), values["centers"]
        self.choice.value = method.name
        self.parameters.fill({parameter.name: values[parameter.name] for parameter in method.parameters})
        self.centres.value = "" if centers is None else json.dumps(centers)[1:-1]
        self.fixed.value = centers is None  # The loaded `max_iter` says whether they move.
