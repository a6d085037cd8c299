"""A one-line text field with a label."""

from dataclasses import dataclass
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal
from textual.message import Message
from textual.widget import Widget
from textual.widgets import Input, Label


def text_field(value: str = "", placeholder: str = "", id: str | None = None) -> Input:
    field = Input(value, placeholder, compact=True, select_on_focus=False, id=id)
    field.cursor_blink = False
    return field


class Prompt(Horizontal):
    """Takes the key bar's place while someone types a filter or a search.

    Give its key a priority binding, or letters that come in the same burst will act as keys.
    """

    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape", "cancel", show=False)]

    @dataclass
    class Changed(Message):
        """Escape changes the text to nothing."""

        text: str

    def __init__(self, label: str, hint: str = "") -> None:
        super().__init__()
        self._label = label
        self._field = text_field(placeholder=hint)
        self._field.can_focus = False
        self._opened_from: Widget | None = None

    def compose(self) -> ComposeResult:
        yield Label(self._label, markup=False)
        yield self._field

    def open(self, text: str = "") -> None:
        self._opened_from = self.screen.focused
        self.display = self._field.can_focus = True
        self._field.value = text
        self._field.cursor_position = len(text)
        self.screen.set_focus(self._field)

    def _close(self) -> None:
        if self._field.has_focus:
            self.screen.set_focus(self._opened_from)
        self.display = self._field.can_focus = False

    def action_cancel(self) -> None:
        self.post_message(self.Changed(""))
        self._close()

    def on_input_changed(self, event: Input.Changed) -> None:
        event.stop()
        self.post_message(self.Changed(event.value))

    def on_input_submitted(self, event: Input.Submitted) -> None:
        event.stop()
        self._close()

    def on_descendant_blur(self) -> None:
        self._close()
