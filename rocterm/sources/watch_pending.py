"""Decodes the packets that wait in a process's queues."""

import contextlib
from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from rocterm.model.queues import Packet, QueueSample
from rocterm.process.handle import Process
from rocterm.sources import aql
from rocterm.sources.watch_queues import Descriptor

LISTED_MOVING, LISTED_STILL = 16, 128  # packets a queue
LISTED_IN_ALL = 2048
SEARCHED_IN_ALL = 1 << 18


class PendingReader:
    def __init__(self, process: Process, kernel_key: Callable[[int, bool], int | None]) -> None:
        """`kernel_key` is given an address, and whether its packet is one that the GPU has taken."""
        self._process, self._kernel_key = process, kernel_key
        self._heads: dict[int, int] = {}

    def samples(self, queues: Mapping[int, Descriptor]) -> tuple[QueueSample, ...]:
        """One for each queue that is still there. `queues` is by key."""
        most = min(LISTED_IN_ALL // max(len(queues), 1), LISTED_STILL)
        samples = list(filter(None, (self._sample(key, queue, most) for key, queue in queues.items())))
        heads, self._heads = self._heads, {sample.queue: sample.read_index for sample in samples}
        stuck = [s for s in samples if s.pending and heads.get(s.queue, s.read_index) == s.read_index]
        awaited = {signal.handle for s in stuck for signal in s.pending[0].waits_on if signal.blocking}
        awaited -= {p.completion.handle for s in samples for p in s.pending if p.completion}
        if awaited:
            reach = SEARCHED_IN_ALL // max(sum(s.backlog > len(s.pending) for s in samples), 1)
            samples = [self._with_completers(s, queues[s.queue], awaited, reach) for s in samples]
        return tuple(samples)

    def _signal_value(self, handle: int) -> int | None:
        with contextlib.suppress(OSError):
            return int.from_bytes(self._process.read(handle + aql.SIGNAL_VALUE_AT, 8), "little", signed=True)
        return None

    def _decode(self, slots: bytes, first: int, index: int, *, consumed: bool, past: bool = False) -> Packet:
        raw = slots[(index - first) * aql.PACKET_BYTES :][: aql.PACKET_BYTES]
        return aql.decode_packet(
            raw, index, lambda address: self._kernel_key(address, past), self._signal_value, consumed=consumed
        )

    def _sample(self, key: int, queue: Descriptor, most: int) -> QueueSample | None:
        if (indices := queue.indices(self._process)) is None:
            return None
        read, write = indices
        moving = self._heads.get(key, read) != read
        count = min(write - read, queue.size - 1, min(most, LISTED_MOVING) if moving else most)
        try:
            slots = queue.slots(self._process, read - 1, count + 1)
        except OSError:
            return QueueSample(key, read, write)
        if (after := queue.indices(self._process)) is None:
            return None
        intact = min(after[1] - queue.size, after[0])  # slots below this index may have been reused
        pending = tuple(
            self._decode(slots, read - 1, index, consumed=index < after[0])
            for index in range(read, read + count if read >= intact else read)
        )
        kept = read > intact or (slots[0] == aql.INVALID and after[0] == read)
        previous = (
            self._decode(slots, read - 1, read - 1, consumed=True, past=True) if read and kept else None
        )
        return QueueSample(key, read, write, pending, previous)

    def _with_completers(
        self, sample: QueueSample, queue: Descriptor, awaited: set[int], reach: int
    ) -> QueueSample:
        """Adds the packets, deeper in its backlog, whose completion another queue is waiting for."""
        first = sample.read_index + len(sample.pending)
        count = min(sample.backlog, queue.size, reach) - len(sample.pending)
        if not sample.pending or count <= 0:
            return sample
        try:
            slots = queue.slots(self._process, first, count)
        except OSError:
            return sample
        packets = np.frombuffer(slots, aql.PACKET)
        wanted = np.isin(packets["completion"], np.fromiter(awaited, np.uint64))
        places = np.flatnonzero(wanted & (packets["type"] != aql.INVALID))[: len(sample.pending)].tolist()
        deeper = (self._decode(slots, first, first + place, consumed=False) for place in places)
        return replace(sample, pending=(*sample.pending, *deeper))
