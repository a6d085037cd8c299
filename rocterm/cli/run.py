"""rocterm run"""

import os
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

import click
import platformdirs

from rocterm.cli.messages import say
from rocterm.cli.screen import decoder_option, has_terminal, interval_option, show
from rocterm.model.errors import RoctermError
from rocterm.process.launch import Launched, LaunchError, inherited_environment, shell_status
from rocterm.session import Session

QUICK_END_SECONDS = 1.0
LAST_LINES = 20
COMMAND_SETTINGS = {"allow_interspersed_args": False}


def _new_output_file() -> Path:
    folder = platformdirs.user_state_path("rocterm")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        descriptor, name = tempfile.mkstemp(".log", time.strftime("run-%Y%m%d-%H%M%S-"), folder)
    except OSError as error:
        raise RoctermError(
            f"Cannot keep the command's output in {folder}: {error.strerror}.", "Name a file with --output."
        ) from None
    os.close(descriptor)
    return Path(name)


def _wait_for_first_sign(session: Session) -> None:
    """A command that fails at once deserves a sentence, not a screen."""
    deadline = time.monotonic() + QUICK_END_SECONDS
    while time.monotonic() < deadline and not session.frame().frames and not session.wait(0.05):
        pass


def _farewell(session: Session, launched: Launched) -> int:
    """Says what became of the command, and gives our exit status."""
    job, status = session.frame(), launched.exit_status
    if status is None:
        click.echo(
            f"Process {launched.pid} is still running, with its output in {launched.output}\n"
            f"`rocterm attach {launched.pid}` comes back to it.",
            err=True,
        )
        return 0
    if job.frames:
        click.echo(f"The command's output is in {launched.output}", err=True)
        return shell_status(status)
    for line in launched.read_output()[-LAST_LINES:]:
        click.echo(line, err=True)
    for note in job.notes:
        say(note)
    return shell_status(status) or 1


def launch(command: Sequence[str], env: Mapping[str, str], output: Path, decoder: Path | None) -> Session:
    # Python holds back what it writes to a file, and the screen is to show it as it comes.
    variables = {"PYTHONUNBUFFERED": "1", **inherited_environment(), **env}
    return Session.launch(command, env=variables, output=output, decoder=decoder)


@click.command("run", context_settings=COMMAND_SETTINGS)
@click.argument("words", metavar="-- COMMAND...", nargs=-1, required=True)
@click.option(
    "--output",
    type=click.Path(dir_okay=False, path_type=Path),
    help="The file to add the command's output to.  [default: a new one in ~/.local/state/rocterm]",
)
@interval_option
@decoder_option
def command(words: tuple[str, ...], output: Path | None, interval: float, decoder: Path | None) -> None:
    """Launch a command, and watch it with every kernel timed.

    It runs apart from this terminal, with no input and its output in a file, so a dropped link cannot hurt
    it. With no terminal, rocterm waits for it to end and prints a report.
    """
    log = output or _new_output_file()
    try:
        session = launch(words, {}, log, decoder)
    except LaunchError:
        if output is None:
            log.unlink()
        raise
    with session:
        assert session.launched
        _wait_for_first_sign(session)
        if not has_terminal() or session.frame().frames or not session.wait(0):
            show(session, interval)
    sys.exit(_farewell(session, session.launched))
