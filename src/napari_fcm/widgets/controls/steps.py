"""The numbered steps of a panel, of which only the one at hand is open."""

from collections.abc import Callable, Sequence
from functools import partial

from magicgui.widgets import PushButton, Widget

from .layout import Fold, changed_fields, column

_HEADER = """
QPushButton { text-align: left; font-weight: bold; padding: 4px 6px; border-radius: 3px }
QPushButton, QPushButton:checked { background: rgba(128, 128, 128, 40) }
QPushButton:hover { background: rgba(128, 128, 128, 80) }
"""


class Step(Fold):
    """A section of `widgets`, its `outcome`, which shows even while it is closed, and what comes `after`."""

    def __init__(
        self,
        title: str,
        *widgets: Widget,
        outcome: Sequence[Widget] = (),
        after: Sequence[Widget] = (),
        summary: Callable[[], str] | None = None,
    ) -> None:
        super().__init__(title, *widgets, summary=summary or changed_fields(*widgets))
        self.header.toggleButton().setStyleSheet(_HEADER)
        self.after = column(*after, labels=False)
        self.body.margins = self.after.margins = (4, 4, 0, 2)
        for widget in (*outcome, self.after):
            self.native.layout().addWidget(widget.native)
        self.after.native.hide()
        self.header.toggled.connect(lambda is_open: self.after.native.setVisible(is_open and bool(after)))


def in_pages(*pages: Sequence[Step]) -> None:
    """Number the steps, and let each close those of the other pages when it opens."""
    steps = [step for page in pages for step in page]

    def opened(page: Sequence[Step], is_open: bool) -> None:
        for step in steps if is_open else ():
            step.expanded &= any(step is each for each in page)

    for number, step in enumerate(steps, 1):
        step.header.setText(f"{number}  {step.header.text()}")
    for page in pages:
        for step in page:
            step.header.toggled.connect(partial(opened, page))


def onward(text: str, tooltip: str, action: Callable[[], object]) -> PushButton:
    """A button that leads to a later step."""
    button = PushButton(text=f"{text} →", tooltip=tooltip)
    button.changed.connect(action, max_args=0)
    return button
