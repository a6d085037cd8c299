"""Works out each queue's rate and busy share, or that they cannot be known."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from rocterm.model.activity import Activity
from rocterm.model.code import Kernel
from rocterm.model.frames import QueueView
from rocterm.model.queues import Packet, Queue, QueueSample
from rocterm.model.records import Records, Timing
from rocterm.model.tally import UNTIMED
from rocterm.model.units import SECOND

LIVE_BUCKETS = 20
WELL_TIMED = 0.99


@dataclass(frozen=True)
class Period:
    """The activity that rates are taken over, and the cells that say how much of it was timed."""

    activity: Activity
    cells: Records
    began: int
    ended: int
    whole: bool  # all of it, and not just its last two seconds
    watched: bool

    def sums(self, queue: int, skip: int = 0) -> tuple[int, int, int, int]:
        """Nanoseconds, and the calls, busy time and sampled time in them, ending `skip` buckets early."""
        activity = self.activity
        buckets = activity.calls.shape[1]
        # The newest bucket of a live process is still filling.
        stop = buckets if self.whole else max(buckets - 1 - skip, 0)
        start = 0 if self.whole else max(stop - LIVE_BUCKETS, 0)
        since, until = (activity.origin + edge * activity.width for edge in (start, stop))
        layers = activity.calls, activity.busy_ns, activity.sampled_ns
        calls, busy, sampled = (int(layer[queue, start:stop].sum()) for layer in layers)
        return min(until, self.ended) - max(since, self.began), calls, busy, sampled


def _busy(
    period: Period, queue: Queue, waiting: bool, timed_share: float | None
) -> tuple[float | None, bool]:
    ns, calls, busy, sampled = period.sums(queue.key)
    if ns <= 0 or (queue.blind_spot and not busy + sampled):
        return None, False
    if period.watched or sampled:
        return min((busy + sampled) / ns, 1), True
    if waiting and not period.whole:
        # A running kernel's time is not known until it ends, so stop at the last one that did.
        newest_first = period.activity.busy_ns[queue.key, -1 : -LIVE_BUCKETS - 1 : -1]
        if not newest_first.any():
            return None, False
        ns, calls, busy, _ = period.sums(queue.key, int(np.flatnonzero(newest_first)[0]))
    if ns <= 0 or (calls and not busy):
        return None, False
    return min(busy / ns, 1), timed_share is not None and timed_share < WELL_TIMED


def queue_views(
    queues: Sequence[Queue],
    samples: Mapping[int, QueueSample],
    kernels: Sequence[Kernel],
    totals: Records,
    period: Period,
) -> Iterator[QueueView]:
    def by_queue(cells: Records) -> list[float]:
        counts: list[float] = np.bincount(cells["queue"], cells["calls"], len(queues)).tolist()
        return counts

    def kernel_of(packet: Packet | None) -> Kernel | None:
        return None if packet is None or packet.kernel is None else kernels[packet.kernel]

    bins = period.cells["bin"]
    calls = by_queue(totals)
    traced = by_queue(period.cells[bins != UNTIMED + Timing.WATCHED])
    timed = by_queue(period.cells[bins < UNTIMED])
    for key, queue in enumerate(queues):
        sample = None if queue.destroyed else samples.get(key)
        since = sample.still_since if sample and sample.backlog else None
        ns, recent_calls, *_ = period.sums(key)
        unseen = ns <= 0 or (queue.blind_spot and not recent_calls)
        timed_share = timed[key] / traced[key] if traced[key] else None
        yield QueueView(
            queue,
            sample,
            int(calls[key]),
            None if unseen else recent_calls * SECOND / ns,
            *_busy(period, queue, since is not None, timed_share),
            head=kernel_of(sample.pending[0] if sample and sample.pending else None),
            previous=kernel_of(sample.previous if sample else None),
            still_ns=None if since is None else max(period.ended - since, 0),
        )
