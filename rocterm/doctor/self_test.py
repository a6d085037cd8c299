"""Profiles a HIP program of our own at each depth, and compares what we see with what HIP says."""

import contextlib
import socket
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from rocterm.demo.runtime import HIP_VARIABLE
from rocterm.doctor.checks import Check, Verdict, find_hip
from rocterm.model import units
from rocterm.model.errors import RoctermError
from rocterm.model.frames import Frame
from rocterm.model.records import Records, Timing
from rocterm.process.launch import Launched, inherited_environment
from rocterm.session import Session
from rocterm.sources.catalog import UNKNOWN_KERNEL

MEMSETS = 200
ROUNDS = 10  # the host can be held up between an event and a launch, so times get several tries
TOLERANCE = 0.05
LEAST_TIMED = 0.9
ANSWER_SECONDS, REPORT_SECONDS = 60, 10
SETTLE_SECONDS = 0.3
REPORT_IT = "Do not trust this depth on this node. Please report it, with all of this output."


class Round(NamedTuple):
    seen: Records  # DISPATCH
    hip_ns: int
    frame: Frame


class Probe:
    """Our side of probe.py."""

    def __init__(self, hip: Path, log: Path) -> None:
        self._channel, self._theirs = socket.socketpair()
        self._channel.settimeout(ANSWER_SECONDS)
        self._theirs.set_inheritable(True)
        self.command = [sys.executable, "-m", "rocterm.doctor.probe", str(self._theirs.fileno())]
        self.env = inherited_environment() | {HIP_VARIABLE: str(hip)}
        self.log = log
        self._child: Launched | None = None

    @property
    def pid(self) -> int:
        assert self._child
        return self._child.pid

    def started(self, child: Launched) -> None:
        """The first memset makes the queue and loads the kernel."""
        self._child = child
        self._theirs.close()
        self.memsets(1)

    def memsets(self, count: int) -> int:
        assert self._child
        with contextlib.suppress(OSError, ValueError):
            self._channel.sendall(b"%d\n" % count)
            return int(self._channel.recv(64))
        self.finish()
        raise self._failure()

    def _failure(self) -> RoctermError:
        assert self._child
        status = self._child.exit_status
        how = "stopped answering" if status is None else f"ended with status {status}"
        last_words = " ".join(self._child.read_output()[-3:])
        return RoctermError(f"The HIP program {how}: {last_words or 'it printed nothing'}.", REPORT_IT)

    def finish(self) -> bool:
        """Asks it to end, and says whether it did so cleanly."""
        self._channel.close()
        _wait(lambda: not (self._child and self._child.running))
        return self._child is not None and self._child.exit_status == 0

    def require_clean_end(self) -> None:
        if not self.finish():
            raise self._failure()

    def close(self) -> None:
        self._theirs.close()
        self._channel.close()
        if self._child:
            self._child.stop()
            self._child.release()


def _wait(condition: Callable[[], bool]) -> None:
    deadline = time.monotonic() + REPORT_SECONDS
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.02)


def _round(session: Session, probe: Probe) -> Round:
    began = time.clock_gettime_ns(time.CLOCK_BOOTTIME)
    hip_ns = probe.memsets(MEMSETS)
    if not session.frame().frames:
        raise RoctermError("rocterm never saw the program use a GPU.", REPORT_IT)

    def look() -> Round:
        frame = session.frame().frames[0]
        return Round(frame.tail[frame.tail["end"] >= began], hip_ns, frame)

    _wait(lambda: len(look().seen) >= MEMSETS)
    return look()


def judge_counts(subject: str, result: Round) -> Check:
    frame = result.frame
    names = sorted({frame.kernels[key].name for key in result.seen["kernel"].tolist()})
    found = f"counted {len(result.seen)} of {MEMSETS} memsets" + (f", as {', '.join(names)}" if names else "")
    if frame.missed or frame.dropped:
        found += f"; {frame.missed} missed, {frame.dropped} dropped"
    found = " ".join([f"{found}.", *frame.status.notes]) if frame.status.notes else found
    if len(result.seen) != MEMSETS or any(name.startswith(UNKNOWN_KERNEL) for name in names):
        return Check(Verdict.FAIL, subject, found, REPORT_IT)
    return Check(Verdict.OK, subject, found)


def judge_times(subject: str, result: Round) -> Check:
    """HIP's events lie just outside the first and the last kernel."""
    timed = result.seen[result.seen["timing"] == Timing.TIMED]
    if len(timed) < LEAST_TIMED * MEMSETS:
        reasons = ", ".join(sorted({Timing(each).name for each in result.seen["timing"].tolist() if each}))
        return Check(Verdict.FAIL, subject, f"timed only {len(timed)} of {MEMSETS} ({reasons})", REPORT_IT)
    busy = int((timed["end"] - timed["start"]).sum())
    span = int(timed["end"].max() - timed["start"].min())
    found = (
        f"timed {len(timed)}: {units.duration(busy)} busy in {units.duration(span)}, "
        f"where HIP's events say {units.duration(result.hip_ns)}"
    )
    # An untimed kernel at either end shortens the span.
    least = result.hip_ns * (len(timed) / MEMSETS - TOLERANCE)
    if least <= span <= result.hip_ns * (1 + TOLERANCE) and 0 < busy <= span * (1 + TOLERANCE):
        return Check(Verdict.OK, subject, found)
    return Check(Verdict.FAIL, subject, found, REPORT_IT)


def _traced(subject: str, session: Session, probe: Probe) -> Iterator[Check]:
    for _ in range(ROUNDS):
        result = _round(session, probe)
        counts, times = judge_counts(subject, result), judge_times(subject, result)
        if counts.verdict is Verdict.FAIL or times.verdict is Verdict.OK:
            break
    yield from (counts, times)


def _attached(probe: Probe) -> Iterator[Check]:
    with Session.attach(probe.pid) as session:
        result = _round(session, probe)
        target = result.frame.target
        gpu = "a SIMULATED GPU" if target.simulated else ", ".join(str(gpu.gfx_target) for gpu in target.gpus)
        yield Check(Verdict.OK, "self-test", f"on {gpu or 'a GPU'}, with {target.runtime}")
        yield judge_counts("watch", result)
        try:
            session.set_tracing(True)
        except RoctermError as error:
            yield Check(Verdict.FAIL, "trace, late", error.cause, error.advice)
        else:
            yield from _traced("trace, late", session, probe)
        probe.require_clean_end()


def _launched(probe: Probe) -> Iterator[Check]:
    with Session.launch(probe.command, env=probe.env, output=probe.log) as session:
        assert session.launched
        probe.started(session.launched)
        # An untimed dispatch bears the time at which it was seen, so the first must not be seen in a round.
        _wait(lambda: any(frame.dispatches for frame in session.frame().frames))
        time.sleep(SETTLE_SECONDS)
        yield from _traced("trace, launch", session, probe)
        probe.require_clean_end()


def _guarded(subject: str, checks: Iterator[Check]) -> Iterator[Check]:
    try:
        yield from checks
    except RoctermError as error:
        yield Check(Verdict.FAIL, subject, error.cause, error.advice)


def self_test() -> Iterator[Check]:
    if (hip := find_hip()) is None:
        yield Check(Verdict.FAIL, "self-test", "It needs HIP.", "Set ROCM_PATH to where ROCm is installed.")
        return
    with tempfile.TemporaryDirectory(prefix="rocterm-doctor-") as folder:
        with contextlib.closing(Probe(hip, Path(folder, "attached.log"))) as probe:
            try:
                probe.started(Launched(probe.command, probe.env, probe.log))
            except RoctermError as error:
                fix = "rocterm had not touched it yet, so HIP itself does not work here. See the lines above."
                yield Check(Verdict.FAIL, "self-test", error.cause, fix)
                return
            yield from _guarded("attach", _attached(probe))
        with contextlib.closing(Probe(hip, Path(folder, "launched.log"))) as probe:
            yield from _guarded("trace, launch", _launched(probe))
