"""Shows a session: on the screen or, where there is no terminal, as a plain report."""

import contextlib
import math
import os
from pathlib import Path
from typing import Any

import click

from rocterm.cli.text_report import job_text
from rocterm.session import Session


class Pid(click.IntRange):
    name = "PID"


class Seconds(click.FloatRange):
    name = "number of seconds"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        seconds: float = super().convert(value, param, ctx)
        if math.isnan(seconds):  # which no range excludes
            self.fail(f"{value!r} is not a number of seconds.", param, ctx)
        return seconds


PID = Pid(1, 1 << 22)
SECONDS = Seconds(0, 1e8, min_open=True)

interval_option = click.option(
    "-i",
    "--interval",
    type=Seconds(0.1, 60),
    default=1.0,
    show_default=True,
    metavar="SECONDS",
    help="Time between frames.",
)
decoder_option = click.option(
    "--decoder", type=click.Path(path_type=Path), help="A trace decoder library, or its folder, for ATT."
)


def has_terminal() -> bool:
    return all(map(os.isatty, range(3))) and os.environ.get("TERM") != "dumb"


def show(
    session: Session, interval: float, *, stop_on_quit: bool = False, seconds: float | None = None
) -> None:
    """With no terminal, the report comes when the job ends, after `seconds`, or on Ctrl-C."""
    if has_terminal():
        from rocterm.ui.app import show as show_screen

        show_screen(session, readonly=session.readonly, interval=interval, stop_on_quit=stop_on_quit)
        return
    with contextlib.suppress(KeyboardInterrupt):
        session.wait(seconds)
    if (job := session.frame()).frames:
        click.echo(job_text(job))
