"""rocterm record"""

import contextlib
import os
import resource
import signal
import sys
import time
from pathlib import Path
from typing import NoReturn

import click

from rocterm.cli.messages import say
from rocterm.cli.run import COMMAND_SETTINGS
from rocterm.cli.screen import PID, SECONDS
from rocterm.model import units
from rocterm.model.errors import RoctermError
from rocterm.process.launch import Launched, inherited_environment, shell_status
from rocterm.session import Session

STOP_SIGNALS = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT}
PASSED_SIGNALS = STOP_SIGNALS | {signal.SIGUSR1, signal.SIGUSR2, signal.SIGALRM}
SENT_BY_KERNEL = 0x80  # SI_KERNEL
TICK_SECONDS = 0.05


def _summarise(session: Session) -> None:
    job = session.frame()
    for note in dict.fromkeys((*job.notes, *(note for frame in job.frames for note in frame.status.notes))):
        say(note)
    if session.error:
        say(session.error)
    elif paths := session.recorded:
        total, timed, dropped, missed = (
            sum(getattr(frame, figure) for frame in job.frames)
            for figure in ("dispatches", "timed", "dropped", "missed")
        )
        where = (
            str(paths[0]) if len(paths) == 1 else f"{units.plural(len(paths), 'file')}, such as {paths[0]}"
        )
        simulated = " from a simulated GPU" if any(frame.target.simulated for frame in job.frames) else ""
        figures = f"{timed:,} timed, {dropped:,} dropped, {missed:,} missed"
        say(f"Recorded {total:,} dispatches{simulated} in {where} ({figures}).")


def _pass_signals_until_it_ends(session: Session, launched: Launched) -> int:
    warned = False
    while (status := launched.exit_status) is None:
        if session.error and not warned:
            say(f"{session.error} The command runs on.")
            warned = True
        received = signal.sigtimedwait(PASSED_SIGNALS | {signal.SIGCHLD}, 4 * TICK_SECONDS)
        if received is None or received.si_signo == signal.SIGCHLD:
            continue
        # Ctrl-C goes to the whole foreground group, so the command has had it. A hang-up may not.
        if received.si_code != SENT_BY_KERNEL or received.si_signo == signal.SIGHUP:
            launched.send_signal(received.si_signo)
    return status


def _end_as(status: int) -> NoReturn:
    """By the same signal, if one ended the command: a shell's loop stops on that, and on no exit status."""
    if status < 0:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # ours would replace the command's core file
        with contextlib.suppress(OSError):  # SIGKILL has no other action
            signal.signal(-status, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [-status])
        os.kill(os.getpid(), -status)
    sys.exit(shell_status(status))


def _record_command(words: tuple[str, ...], output: Path, force: bool) -> NoReturn:
    # Blocked before any thread starts, so that only this one takes them.
    signal.pthread_sigmask(signal.SIG_BLOCK, PASSED_SIGNALS | {signal.SIGCHLD})
    with Session.launch(words, env=inherited_environment(), record=output, force=force) as session:
        assert session.launched
        status = _pass_signals_until_it_ends(session, session.launched)
        session.wait(10 * TICK_SECONDS)  # for its children, which may end a moment later
    _summarise(session)
    _end_as(status or int(session.error is not None or not session.recorded))


def _record_processes(
    pids: tuple[int, ...], output: Path, force: bool, seconds: float | None, trace: bool
) -> NoReturn:
    signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
    with Session.attach(pids, trace=trace, record=output, force=force) as session:
        deadline = time.monotonic() + (seconds or float("inf"))
        if seconds is None:
            say("Recording. Ctrl-C ends it, and leaves the process running.")
        while not session.wait(0) and not session.error and (left := deadline - time.monotonic()) > 0:
            if signal.sigtimedwait(STOP_SIGNALS, min(left, TICK_SECONDS)):
                break
    _summarise(session)
    if not session.error and not any(frame.queues for frame in session.frame().frames):
        raise RoctermError("The process had no GPU queue in that time.", "Record it once it is at work.")
    sys.exit(int(session.error is not None))


@click.command("record", context_settings=COMMAND_SETTINGS)
@click.argument("words", metavar="[-- COMMAND...]", nargs=-1)
@click.option(
    "-o",
    "--output",
    required=True,
    type=click.Path(path_type=Path),
    help="The rocpd file to write. %h, %p and %r stand for host, PID and rank.",
)
@click.option("-p", "--pid", "pids", multiple=True, type=PID, metavar="PID", help="A running process.")
@click.option("--trace", is_flag=True, help="With -p: time every kernel. Writes to the process.")
@click.option("-d", "--duration", type=SECONDS, metavar="SECONDS", help="With -p: stop after this long.")
@click.option("--force", is_flag=True, help="Replace the file if it exists.")
def command(
    words: tuple[str, ...],
    output: Path,
    pids: tuple[int, ...],
    trace: bool,
    duration: float | None,
    force: bool,
) -> None:
    """Record a command, with every kernel timed, or a running process.

    A command keeps its input, output, signals and exit status. A process is left running.
    """
    if bool(words) == bool(pids):
        raise click.UsageError("Give either a command after --, or a running process with -p PID.")
    if words and duration:
        raise click.UsageError("A command is recorded until it ends. -d goes with -p PID.")
    if words:
        _record_command(words, output, force)
    _record_processes(pids, output, force, duration, trace)
