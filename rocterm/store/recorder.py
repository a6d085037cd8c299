"""Writes batches to a rocpd database, so that a kill or a full disk costs only the batch in hand."""

import contextlib
import os
import sqlite3
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

from rocterm.model.batch import Batch
from rocterm.model.findings import Finding
from rocterm.model.target import Target
from rocterm.store.status import Status, StoreError
from rocterm.store.stored import to_json
from rocterm.store.writer.output import Output, create_private
from rocterm.store.writer.process import ProcessWriter

CHECKPOINT_SECONDS = 0.5


class Recorder:
    """For one thread at a time. The file says that it is incomplete until `finish`."""

    def __init__(self, path: Path, force: bool = False) -> None:
        self.path = path
        self._processes: dict[int, ProcessWriter] = {}
        self._failure: StoreError | None = None
        self._checkpointed = time.monotonic()
        os.close(create_private(path, force))
        try:
            self._output = Output(path)
            self._output.create_schema()
        except sqlite3.Error as error:
            path.unlink(missing_ok=True)
            raise StoreError(
                f"Cannot write {path}: {error}.",
                "Make room, or choose a folder on a local disk.",
                Status.ERROR_SQL_ERROR,
            ) from None

    def write(self, process: int, batch: Batch) -> None:
        """Commits the batch. `process` numbers the processes in this file, from 0."""
        with self._transaction():
            if process not in self._processes:
                self._processes[process] = ProcessWriter(self._output, process, batch.target or Target(None))
            self._processes[process].write(batch)

    def finish(self, findings: Iterable[Finding] = ()) -> None:
        """Marks the file complete, and closes it."""
        with self._transaction():
            for finding in findings:
                self._output.put("rocterm_finding", finding=to_json(finding))
            self._output.put("rocterm_meta", tag="complete", value=1)
        self.close()

    def close(self) -> None:
        """Folds the log into the file. If a reader or a full disk prevents that, the two open together."""
        for pragma in "wal_checkpoint(TRUNCATE)", "journal_mode = DELETE":
            with contextlib.suppress(sqlite3.Error):
                self._output.connection.execute(f"PRAGMA {pragma}")
        self._output.connection.close()

    @contextlib.contextmanager
    def _transaction(self) -> Iterator[None]:
        if self._failure:
            raise self._failure
        connection = self._output.connection
        try:
            connection.execute("BEGIN IMMEDIATE")
            with connection:
                yield
            # This keeps the file itself nearly current, for someone who copies it without its log.
            if time.monotonic() - self._checkpointed >= CHECKPOINT_SECONDS:
                connection.execute("PRAGMA wal_checkpoint(PASSIVE)")
                self._checkpointed = time.monotonic()
        except sqlite3.Error as error:
            self.close()
            self._failure = StoreError(
                f"Cannot write more to {self.path}: {error}.",
                "What was recorded until now still opens. Make room, or record to another disk.",
                Status.ERROR_SQL_ERROR,
            )
            raise self._failure from None
