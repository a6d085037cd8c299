"""Keeps the description of a running process current."""

import contextlib
import time
from dataclasses import replace

from rocterm.model.batch import Batch
from rocterm.model.errors import RoctermError
from rocterm.model.target import Gpu, Target
from rocterm.process.describe import current_gpus, describe
from rocterm.process.handle import Process
from rocterm.sources.catalog import Catalog

REFRESH_SECONDS = 2.0


class Portrait:
    def __init__(self, process: Process | None, target: Target, catalog: Catalog) -> None:
        self._process, self._target, self._catalog = process, target, catalog
        self._shown: Target | None = None
        self._code_targets: dict[int | None, str] = {}  # by GPU: of the first code that it loaded
        self._refresh_due = 0.0

    def forget(self) -> None:
        """The process has replaced its program."""
        self._target, self._refresh_due = replace(self._target, runtime=None), 0.0

    def if_changed(self, batch: Batch, hooked_runtime: str | None) -> Target | None:
        for code in batch.code_objects:
            if code.gfx_target and "generic" not in code.gfx_target:
                self._code_targets.setdefault(code.gpu, code.gfx_target.partition(":")[0])
        due = time.monotonic() >= self._refresh_due
        if not (due or batch.queues or batch.code_objects):
            return None
        if due or not self._target.gpus:
            self._refresh()
        target = replace(self._target, runtime=hooked_runtime or self._target.runtime, gpus=self._gpus())
        changed, self._shown = target != self._shown, target
        return target if changed else None

    def _refresh(self) -> None:
        self._refresh_due = time.monotonic() + REFRESH_SECONDS
        if (process := self._process) is None:
            return
        with contextlib.suppress(RoctermError, OSError):  # it has ended, and the last description stands
            if self._target.runtime is None:
                self._target = describe(process)
            elif gpus := current_gpus(process):
                self._target = replace(self._target, gpus=gpus)

    def _gpus(self) -> tuple[Gpu, ...]:
        """A runtime opens every GPU that it can see. Once there are queues, they tell which are in use."""
        opened = {gpu.index: gpu for gpu in self._target.gpus} | self._catalog.gpus
        used = {queue.gpu for queue in self._catalog.queues if queue.gpu is not None}
        gpus = [opened.get(index, Gpu(index)) for index in sorted(used or opened)]
        return tuple(
            replace(gpu, gfx_target=gpu.gfx_target or self._code_targets.get(gpu.index)) for gpu in gpus
        )
