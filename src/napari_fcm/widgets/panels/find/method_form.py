"""The fields for a method, its parameters and its centres."""

import json
from collections.abc import Mapping
from typing import Any

from magicgui.widgets import CheckBox, LineEdit

from .... import engine
from ...controls.fields import Choice, ParameterForm, parameter_field, read_field, write_field
from ...controls.layout import Fold, column, hint
from ...warmup import compile_ahead

HINTS = ("find", "diameter", "sensitivity")


class MethodForm:
    """`hints` are the few fields that most users need, for the step Check. `fold` holds the others."""

    def __init__(self, fixed_method: str | None) -> None:
        names = [fixed_method] if fixed_method else engine.METHODS
        self.choice = Choice(
            label="Method",
            choices=[(engine.get_method(name).title, name) for name in names],
            value=fixed_method or engine.DEFAULT_METHOD,
            enabled=not fixed_method,
        )
        declared = engine.get_method(self.choice.value).parameters
        self._hints = {parameter.name: parameter for parameter in declared if parameter.name in HINTS}
        self.hints = {name: parameter_field(parameter) for name, parameter in self._hints.items()}
        self._about = hint()
        self.parameters = ParameterForm()
        self.centres = LineEdit(label="Centres", tooltip="One intensity per class, such as: 120, 800, 2400")
        self.centres.native.setPlaceholderText("automatic")
        self.fixed = CheckBox(
            value=True, text="Keep these centres fixed", tooltip="Otherwise the fit only starts from them."
        )
        fields = column(self.choice), self._about, self.parameters, column(self.centres), self.fixed
        self.fold = Fold("Method and parameters", *fields)
        self.choice.changed.connect(self._declare, priority=1)
        self.centres.changed.connect(self._offer_fixing)
        self.fold.expanded = bool(fixed_method)
        self._declare()
        self._offer_fixing()

    def _declare(self) -> None:
        method = engine.get_method(self.choice.value)
        compile_ahead(method.name)
        self._about.say(method.summary)
        self.parameters.declare(each for each in method.parameters if each.name not in self.hints)

    def hints_in_use(self) -> list[str]:
        return [p.name for p in engine.get_method(self.choice.value).parameters if p.name in self.hints]

    def show_unit(self, unit: str) -> None:
        """Say in which unit the diameter is typed."""
        if "diameter" in self.hints:
            self.hints["diameter"].label = f"{self._hints['diameter'].label}, {unit}"

    def _offer_fixing(self) -> None:
        self.fixed.native.setVisible(bool(self.centres.value))

    def values(self) -> dict[str, Any]:
        """Keywords of `segment`. Centres set the number of classes too."""
        chosen = {"method": self.choice.value, **self.parameters.values()}
        chosen |= {name: read_field(self.hints[name], self._hints[name]) for name in self.hints_in_use()}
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
        self.parameters.fill({p.name: values[p.name] for p in method.parameters if p.name not in self.hints})
        for name, field in self.hints.items():
            write_field(field, values.get(name, self._hints[name].default))
        self.centres.value = "" if centers is None else json.dumps(centers)[1:-1]
        self.fixed.value = centers is None  # The loaded `max_iter` says whether they move.
