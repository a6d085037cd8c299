"""Readies the terminal, and spells the screen in ASCII where the locale asks for that."""

import codecs
import io
import locale
import os
import sys

from rich.cells import cell_len

_LOOKALIKES = {
    "-": "─╌–",
    "=": "━▄▅",
    "|": "│▏▎▍▐",
    "+": "╭╮╰╯┴✓",
    "#": "█▉▊▋▆▇",
    "_": "▁▂▃",
    ":": "░",
    "%": "▒",
    ".": "·…",
    "*": "●◆■",
    "x": "×✕",
    "u": "µ",
    "^": "▲↑",
    "v": "▼↓",
    ">": "▸▶→⏎▌",
    "<": "◀←",
    "'": "°",
}
_ASCII = {drawn: plain for plain, group in _LOOKALIKES.items() for drawn in group}


def _lookalikes(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeEncodeError)
    text = error.object[error.start : error.end]
    return "".join(_ASCII.get(each, "?" * cell_len(each)) for each in text), error.end


codecs.register_error("rocterm-lookalikes", _lookalikes)


def prepare() -> None:
    """Python would write UTF-8 even under LC_ALL=C, and an exported size would outlast a resize."""
    for name in "COLUMNS", "LINES":
        os.environ.pop(name, None)
    if isinstance(sys.__stderr__, io.TextIOWrapper):
        sys.__stderr__.reconfigure(encoding=locale.nl_langinfo(locale.CODESET), errors="rocterm-lookalikes")


def abandon() -> None:
    """The terminal has closed. What is still to be written goes nowhere, and does not fail."""
    nowhere = os.open(os.devnull, os.O_WRONLY)
    for descriptor in 1, 2:
        os.dup2(nowhere, descriptor)
    os.close(nowhere)
