"""Stands in where a process can be neither watched nor traced: it only tells when the process ends."""

import time

from rocterm.model.batch import Batch
from rocterm.model.target import Depth, Status
from rocterm.process.handle import Process

POLL_SECONDS = 0.1


class IdleSource:
    def __init__(self, process: Process | None) -> None:
        self._process = process

    def poll(self) -> Batch:
        time.sleep(POLL_SECONDS)
        return self.close()

    def close(self) -> Batch:
        alive = self._process is not None and self._process.alive()
        return Batch(0, status=Status(Depth.WATCH, ended=not alive))
