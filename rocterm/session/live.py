"""Follows a job's processes as they come and go, each on a thread of its own."""

import contextlib
import threading
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from rocterm.model.batch import Batch, merged
from rocterm.model.errors import RoctermError
from rocterm.model.target import Target
from rocterm.native.engine import is_prepared
from rocterm.native.handover import Listener, engine_environment
from rocterm.native.ring import Ring
from rocterm.process.describe import describe_launch, has_gpu_runtime
from rocterm.process.discovery import NoGpuError, gpu_owners, require_gpu_owners
from rocterm.process.handle import Process, ProcessGoneError
from rocterm.process.launch import Launched
from rocterm.session.feed import Feed, Sink
from rocterm.sources.live import READONLY, LiveSource

TICK_SECONDS = 0.05
SEARCH_SECONDS = 1.0
NO_ENGINE = (
    "The engine did not load here, so this process is only watched. Its launcher may clear the environment: "
    "pass on the variables that `rocterm env` prints, or press t."
)


def _uses_gpu(batch: Batch) -> bool:
    return bool(batch.queues or batch.code_objects or (batch.status and batch.status.notes))


class LiveJob:
    def __init__(self, sink: Sink | None, readonly: bool) -> None:
        self.readonly = readonly
        self.feeds: list[Feed] = []
        self.sources: list[LiveSource] = []  # in the order of the feeds
        self.launched: Launched | None = None
        self.ended = threading.Event()
        self._sink = sink
        self._notes: tuple[str, ...] = ()
        self._until_one_is_found: tuple[str, ...] = ()
        self._roots: list[Process] = []
        self._listener: Listener | None = None
        self._following: dict[int, tuple[LiveSource, threading.Thread]] = {}  # by PID
        self._strangers: set[int] = set()  # seen with a GPU at the last search, and not followed
        self._given_up: set[int] = set()
        self._trace_newcomers = False
        self._as_launched = Target(None)
        self._stopping = threading.Event()
        self._numbering = threading.Lock()
        self._supervisor = threading.Thread(target=self._supervise, name="rocterm-job", daemon=True)

    @property
    def notes(self) -> tuple[str, ...]:
        return self._notes + (() if self.feeds else self._until_one_is_found)

    def attach(self, pids: Sequence[int], trace: bool) -> None:
        if not pids:
            raise RoctermError("No process was named.", "`rocterm ps` lists the GPU processes.")
        if trace and self.readonly:
            raise READONLY
        for pid in pids:
            self._roots.append(Process(pid))
        self._trace_newcomers = trace
        owners = gpu_owners(*pids)
        others = (member for root in self._roots if root.pid not in owners for member in self._members(root))
        for pid in dict.fromkeys((*owners, *others)):
            source = LiveSource.attach(pid, trace, self.readonly)
            self._follow(source, self._enrol(source, source.poll()))
        self._supervisor.start()

    def _members(self, root: Process) -> list[int]:
        """Its GPU processes or, if it has loaded a GPU runtime and not yet used it, itself."""
        try:
            return require_gpu_owners(root.pid)
        except NoGpuError as error:
            if has_gpu_runtime(root):
                return [root.pid]
            if not self._trace_newcomers and not is_prepared(root):
                raise
            self._until_one_is_found = (error.cause,)
            return []

    def launch(self, command: Sequence[str], env: Mapping[str, str], output: Path | None) -> None:
        self._listener = Listener()
        self.launched = Launched(command, engine_environment(env, self._listener), output)
        self._as_launched = describe_launch(self.launched.command, dict(env))
        self._supervisor.start()

    def set_tracing(self, on: bool, process: int | None) -> None:
        if process is not None:
            self.sources[process].set_tracing(on)
            return
        living = [source for source, feed in zip(self.sources, self.feeds, strict=False) if not feed.ended]
        if not living:
            raise RoctermError("No process of this job is using a GPU.", "Try again once one does.")
        with ThreadPoolExecutor() as pool:
            list(pool.map(lambda source: source.set_tracing(on), living))
        self._trace_newcomers = on

    def close(self) -> None:
        self._stopping.set()
        if self._supervisor.is_alive():
            self._supervisor.join()
        for _, thread in self._following.values():
            thread.join()
        for resource in (*self._roots, self._listener):
            if resource:
                resource.close()
        if self.launched:
            self.launched.release()
        self.ended.set()

    def _enrol(self, source: LiveSource, opening: Batch) -> Feed:
        with self._numbering:
            feed = Feed(len(self.feeds), source, self._sink)
            feed.add(opening)
            self.sources.append(source)
            self.feeds.append(feed)
        return feed

    def _follow(self, source: LiveSource, feed: Feed | None = None) -> None:
        thread = threading.Thread(target=self._drain, args=(source, feed), name="rocterm-source", daemon=True)
        self._following[source.pid] = source, thread
        thread.start()

    def _drain(self, source: LiveSource, feed: Feed | None) -> None:
        if feed := feed or self._enrol_once_busy(source):
            while not feed.ended and not self._stopping.is_set():
                feed.pull()
            feed.close()
            if feed.error:
                self._given_up.add(source.pid)

    def _enrol_once_busy(self, source: LiveSource) -> Feed | None:
        """A helper that only lists the GPUs, as rocminfo does, is no rank of the job."""
        opening = Batch(0)
        try:
            while not _uses_gpu(opening):
                if self._stopping.is_set() or (opening.status and opening.status.ended):
                    opening = merged([opening, source.close()])
                    return self._enrol(source, opening) if _uses_gpu(opening) else None
                opening = merged([opening, source.poll()])
        except RoctermError as error:
            self._note(str(error))
            self._given_up.add(source.pid)
            source.close()
            return None
        return self._enrol(source, opening)

    def _note(self, sentence: str) -> None:
        self._notes = tuple(dict.fromkeys((*self._notes, sentence)))

    def _supervise(self) -> None:
        next_search = time.monotonic() + SEARCH_SECONDS
        while not self._stopping.is_set():
            over = not self._roots_running()  # asked first, so that a ring handed over at the end is taken
            if self._take_ring(TICK_SECONDS):
                continue
            self._following = {pid: pair for pid, pair in self._following.items() if pair[1].is_alive()}
            if over and not self._following:
                self._explain_empty_job()
                self.ended.set()
                return
            if (began := time.monotonic()) >= next_search:
                self._search()
                # A search reads all of /proc, so on a crowded node it comes less often.
                next_search = began + max(SEARCH_SECONDS, 100 * (time.monotonic() - began))
        while self._take_ring(0):
            pass

    def _roots_running(self) -> bool:
        return self.launched.running if self.launched else any(root.alive() for root in self._roots)

    def _take_ring(self, timeout: float) -> bool:
        if self._listener is None:
            self._stopping.wait(4 * timeout)
            return False
        try:
            if handed := self._listener.accept(timeout):
                self._adopt(*handed)
        except RoctermError as error:
            self._note(str(error))
            return True
        return handed is not None

    def _adopt(self, pid: int, ring: Ring) -> None:
        if pid in self._following:
            source, thread = self._following[pid]
            if source.adopt(ring):
                return
            thread.join()
        self._follow(LiveSource.handed_over(ring, replace(self._as_launched, pid=pid)))

    def _search(self) -> None:
        roots = [self.launched.pid] if self.launched else [root.pid for root in self._roots if root.alive()]
        strangers = set(gpu_owners(*roots)) - self._following.keys() - self._given_up
        # A process that we launched opens the GPU a moment before its engine reaches us.
        for pid in strangers & self._strangers if self.launched else strangers:
            try:
                with contextlib.suppress(ProcessGoneError):
                    self._follow(self._attach_newcomer(pid))
            except RoctermError as error:
                self._note(str(error))
        self._strangers = strangers

    def _attach_newcomer(self, pid: int) -> LiveSource:
        note = NO_ENGINE if self.launched else None
        if self._trace_newcomers:
            try:
                return LiveSource.attach(pid, True, self.readonly)
            except RoctermError as error:
                note = str(error)
        return LiveSource.attach(pid, False, self.readonly, why_watched=note)

    def _explain_empty_job(self) -> None:
        if self.launched and not self.feeds and not self.notes:
            self._note(
                f"`{self.launched.command[:80]}` ended without running anything on a GPU. "
                "`rocterm doctor` checks the driver and the runtime."
            )
