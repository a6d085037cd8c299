"""Starts a command so that it does not depend on us, and follows it to its end."""

import contextlib
import errno
import functools
import os
import re
import shlex
import shutil
import signal
import subprocess
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from rocterm.model.errors import RoctermError
from rocterm.model.text import printable

OUTPUT_TAIL_BYTES = 1 << 18
STOP_SECONDS = 5
COLOUR = re.compile(rb"\x1b\[[0-9;]*[mK]")


class LaunchError(RoctermError):
    def __init__(self, cause: str, advice: str, exit_status: int) -> None:
        super().__init__(cause, advice)
        self.exit_status = exit_status  # as a shell would give


def inherited_environment() -> dict[str, str]:
    """The variables that we were started with, without those that Python or we have set since."""
    entries = (
        os.fsdecode(entry).partition("=") for entry in Path("/proc/self/environ").read_bytes().split(b"\0")
    )
    return {name: value for name, _, value in entries if name}


def shell_status(status: int) -> int:
    return status if status >= 0 else 128 - status


def _open_output(path: Path) -> int:
    try:
        return os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
    except OSError as error:
        raise RoctermError(
            f"Cannot write the command's output to {path}: {error.strerror}.",
            "Name another file with --output.",
        ) from None


def _cannot_start(program: str, error: OSError | ValueError) -> LaunchError:
    name = shlex.quote(printable(program))
    if isinstance(error, FileNotFoundError) and shutil.which(program):
        advice = "Check its #! line, and that its lines do not end in CRLF."
        return LaunchError(f"The interpreter that {name} asks for does not exist.", advice, 126)
    if isinstance(error, FileNotFoundError | ValueError):
        return LaunchError(f"There is no command {name}.", "Check its spelling, or give its path.", 127)
    fix = "Give it a #! line" if error.errno == errno.ENOEXEC else "Make it executable"
    return LaunchError(f"Cannot run {name}: {error.strerror}.", f"{fix}, or name its interpreter first.", 126)


class Launched:
    """With `output`, the command gets a session of its own, so nothing that befalls our terminal reaches it.

    Without, it shares our input, output and process group.
    """

    def __init__(self, command: Sequence[str], env: Mapping[str, str], output: Path | None) -> None:
        self.command = shlex.join(map(printable, command))
        self.output = output
        self._status: int | None = None
        with contextlib.ExitStack() as opened:
            log = None if output is None else opened.enter_context(os.fdopen(_open_output(output), "ab"))
            try:
                # Not posix_spawn, which cannot start a session in conda's Pythons.
                self._child = subprocess.Popen(
                    command,
                    env=env,
                    stdin=subprocess.DEVNULL if log else None,
                    stdout=log,
                    stderr=log,
                    close_fds=False,
                    start_new_session=log is not None,
                    preexec_fn=functools.partial(signal.pthread_sigmask, signal.SIG_SETMASK, ()),
                )
            except (OSError, ValueError) as error:
                raise _cannot_start(command[0], error) from None
        self.pid = self._child.pid

    @property
    def exit_status(self) -> int | None:
        """None while it runs, and negative if a signal ended it."""
        if self._status is None:
            # Left a zombie until `release`, so that its PID cannot pass to a process that we might signal.
            with contextlib.suppress(ChildProcessError):
                if ended := os.waitid(os.P_PID, self.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT):
                    self._status = ended.si_status if ended.si_code == os.CLD_EXITED else -ended.si_status
        return self._status

    @property
    def running(self) -> bool:
        return self.exit_status is None

    def send_signal(self, number: int) -> None:
        """To its whole process group, where it has its own."""
        with contextlib.suppress(ProcessLookupError, ChildProcessError):
            os.waitid(os.P_PID, self.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT)  # it is still ours
            (os.killpg if self.output else os.kill)(self.pid, number)

    def stop(self) -> None:
        """Asks it to end, and after five seconds insists."""
        for numbers in ((signal.SIGTERM, signal.SIGCONT), (signal.SIGKILL,)):
            for number in numbers:
                self.send_signal(number)
            deadline = time.monotonic() + STOP_SECONDS
            while self.running and time.monotonic() < deadline:
                time.sleep(0.02)
            if not self.running:
                return

    def release(self) -> None:
        if not self.running:
            self._child.wait()

    def read_output(self) -> list[str]:
        """Its last lines, safe to show. Of a line that a progress bar redraws, only the last drawing."""
        if self.output is None:
            return []
        try:
            with self.output.open("rb") as file:
                file.seek(max(self.output.stat().st_size - OUTPUT_TAIL_BYTES, 0))
                text = file.read(OUTPUT_TAIL_BYTES)
        except OSError as error:
            return [printable(f"Cannot read {self.output}: {error.strerror}.")]
        lines = text.removesuffix(b"\n").split(b"\n") if text else []
        return [
            printable(COLOUR.sub(b"", line.rstrip(b"\r").rpartition(b"\r")[2]).expandtabs()) for line in lines
        ]
