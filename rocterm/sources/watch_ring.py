"""Counts one queue's dispatches from outside.

Packets are copied as they are written and counted as the read index passes them. Copying them afterwards
would lose nearly all in a full ring, where a slot is reused as soon as it is free.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from rocterm.model.records import DISPATCH, Ints, Records, Timing, no_records
from rocterm.process.handle import Process
from rocterm.sources import aql
from rocterm.sources.catalog import Addresses, Keys
from rocterm.sources.watch_queues import Descriptor

MAX_JUMP = 1 << 32  # more than a real queue does between two looks
REST_NS = 1_000_000_000

# In the `kernel` of a held packet that is not a dispatch.
FREE_BARRIER, OTHER_PACKET = 0xFFFFFFFE, 0xFFFFFFFF


def join(parts: list[Records]) -> Records:
    """NumPy copies plain rows several times as fast as records."""
    row = np.dtype((np.void, parts[0].itemsize))
    return np.concatenate([part.view(row) for part in parts]).view(parts[0].dtype)


class Looks(NamedTuple):
    times: Ints
    reads: Ints
    waiting: Ints  # 0 where the queue was empty: the packet that is at that index now came later


class RingFollower:
    def __init__(self, process: Process, descriptor: Descriptor, key: int, first: int, counted: int) -> None:
        """Copies from index `first` on, and counts from index `counted` on."""
        self._process, self.descriptor, self.key = process, descriptor, key
        self.read = self.write = self._copied = first
        self.counted = counted
        self.missed = 0
        self.inherited = 0  # packets below this index were queued before we came
        self.gone = self.unreadable = False
        self.at_rest = False  # empty and unmoved for REST_NS
        self._busy_at = 0
        self.held = no_records(DISPATCH)  # every kind of packet, by index, from just before the read index
        self._fresh: list[tuple[int, bytes]] = []
        self._looks: list[tuple[int, int, bool]] = []

    @property
    def idle(self) -> bool:
        """Nothing waits, and all that has passed is counted."""
        return self.counted >= self.write and len(self.held) <= 1

    def look(self, now: int, allowance: int, ahead: int) -> int:
        """Notes the read index, and copies `allowance` packets at most, to `ahead` past it. Says how many."""
        indices = None if self.gone else self.descriptor.indices(self._process)
        if indices is None or not 0 <= indices[0] - self.read < MAX_JUMP:
            self.gone = True
            return 0
        if indices != (self.read, self.read) or not self._busy_at:
            self._busy_at = now
        self.at_rest = now - self._busy_at > REST_NS
        self.read, self.write = indices
        self._looks.append((now, self.read, self.read < self.write))
        if self._copied >= self.write:
            return 0
        self._skip_overwritten(self.read, self.write)
        end = min(self.write, self.read + min(ahead, self.descriptor.size))
        count = min(end - self._copied, allowance, self.descriptor.size)
        if count <= 0:
            return 0
        self._copy(count)
        return count

    def _skip_to(self, index: int) -> None:
        self.missed += max(index - max(self._copied, self.counted), 0)
        self._copied = max(self._copied, index)

    def _skip_overwritten(self, read: int, write: int) -> None:
        """A producer claims a slot at once, but fills it only when the GPU is done with it."""
        self._skip_to(min(write - self.descriptor.size, read))

    def _copy(self, count: int) -> None:
        first = self._copied
        try:
            slots = self.descriptor.slots(self._process, first, count)
        except OSError:
            slots = None
        if (after := self.descriptor.indices(self._process)) is None or after[0] - self.read >= MAX_JUMP:
            return
        self.unreadable = slots is None
        if slots is None:
            self._skip_to(self.read)
            return
        self._skip_overwritten(*after)
        # From the read index on, a slot with no type has not been filled yet.
        unfilled = slots[:: aql.PACKET_BYTES].find(aql.INVALID, max(self.read - first, 0))
        start, end = self._copied - first, count if unfilled < 0 else unfilled
        if start < end:
            self._fresh.append((self._copied, slots[start * aql.PACKET_BYTES : end * aql.PACKET_BYTES]))
            self._copied = first + end

    def decode(self, kernel_keys: Callable[[Addresses], Keys]) -> None:
        """Adds what has been copied to `held`."""
        if not self._fresh:
            return
        packets = np.frombuffer(b"".join(slots for _, slots in self._fresh), aql.PACKET)
        records = np.zeros(len(packets), DISPATCH)
        records["index"] = np.concatenate(
            [np.arange(first, first + len(slots) // aql.PACKET_BYTES) for first, slots in self._fresh]
        )
        self._fresh = []
        for field in ("grid", "workgroup", "lds", "scratch"):
            records[field] = packets[field]
        records["queue"], records["timing"] = self.key, Timing.WATCHED
        records["kernel"] = np.where(aql.are_free_barriers(packets), FREE_BARRIER, OTHER_PACKET)
        dispatches = aql.are_dispatches(packets)
        records["kernel"][dispatches] = kernel_keys(packets["kernel_object"][dispatches])
        self.held = join([self.held, records])

    def take_looks(self) -> Looks:
        """Those since the last call."""
        looks, self._looks = Looks(*np.array(self._looks, np.int64).reshape(-1, 3).T), []
        return looks

    def take_passed(self, times: Ints, reads: Ints) -> Records:
        """The dispatches that these looks saw the GPU pass, each at the time of the look."""
        passed = self._take_below(self.read)
        passed["start"] = passed["end"] = times[np.searchsorted(reads[:-1], passed["index"], "right")]
        return passed

    def take_rest(self, now: int) -> Records:
        """Those launched since we came that are still waiting, when we or the queue are leaving."""
        self.counted = max(self.counted, self.inherited)
        if self.gone:
            self._skip_to(min(self.write, self.read + self.descriptor.size))
        rest = self._take_below(self._copied)
        rest["start"] = rest["end"] = now
        return rest

    def _take_below(self, index: int) -> Records:
        index = min(index, self._copied)
        start, kept, end = np.searchsorted(self.held["index"], [self.counted, max(index - 1, 0), index])
        taken, self.held = self.held[start:end], self.held[kept:]
        self.counted = max(self.counted, index)
        dispatches: Records = taken.compress(taken["kernel"] < FREE_BARRIER)
        return dispatches
