"""What every rocterm app has: styles, themes and the keys that work anywhere."""

from pathlib import Path
from typing import Any, ClassVar, TypeVar

from textual.app import App
from textual.binding import Binding, BindingType

from rocterm.ui import theme

STYLES = Path(__file__).parent.parent / "styles"

Result = TypeVar("Result")


class Shell(App[Result]):
    TITLE = "rocterm"
    ENABLE_COMMAND_PALETTE = False
    ALLOW_SELECT = False
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("T", "next_theme", show=False),
        Binding("ctrl+z", "suspend_process", show=False),
        Binding("ctrl+c", "quit", show=False, priority=True),
    ]

    def __init__(self) -> None:
        super().__init__(
            css_path=[*sorted(STYLES.glob("*.tcss"), key=lambda path: (path.stem != "base", path))]
        )
        self.animation_level = "none"
        for each in theme.THEMES:
            self.register_theme(each)
        few_colours = self.no_color or self.console.color_system == "standard"
        self.theme = theme.PLAIN if few_colours else theme.DARK

    def notify(self, message: str, **options: Any) -> None:
        """A message may hold a name from the target, so it is never markup."""
        super().notify(message, **options | {"markup": False})

    def action_next_theme(self) -> None:
        names = [each.name for each in theme.THEMES]
        if not self.no_color:
            self.theme = names[(names.index(self.theme) + 1) % len(names)]
