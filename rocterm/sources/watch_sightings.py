"""Says which kernel each look found running.

The read index passes a packet when it ends or, on some hardware, when it starts. A barrier that waits for
nothing tells the two apart: it stays at the head only while the kernel before it runs on.
"""

import numpy as np

from rocterm.model.records import SIGHTING, Ints, Records, no_records
from rocterm.sources.watch_ring import FREE_BARRIER, OTHER_PACKET

LONGEST_SIGHTING_NS = 250_000_000  # one look does not stand for a time when the viewer was held up
LINGERING_NS = 200_000  # on average; far longer than a barrier takes by itself
LOOKS_TO_DECIDE = 8


def _kernels_at(held: Records, indices: Ints) -> Ints:
    known = held["index"].astype(np.int64)
    places = np.searchsorted(known[:-1], indices)
    return np.where(known[places] == indices, held["kernel"][places], OTHER_PACKET).astype(np.int64)


class Sightings:
    """For all the queues of one process."""

    def __init__(self) -> None:
        self._barriers = self._looks_at_barriers = self._ns_at_barriers = 0

    @property
    def frees_early(self) -> bool:
        lingering = self._ns_at_barriers >= LINGERING_NS * max(self._barriers, 1)
        return lingering and self._looks_at_barriers >= LOOKS_TO_DECIDE

    def of(self, held: Records, since: int, times: Ints, reads: Ints) -> Records:
        """`since` is the time of the look before these. `held` is a RingFollower's."""
        if not len(held):
            return no_records(SIGHTING)
        starts = np.maximum(np.append(since, times[:-1]), times - LONGEST_SIGHTING_NS)
        head, before = _kernels_at(held, reads), _kernels_at(held, reads - 1)

        at_barrier = (head == FREE_BARRIER) & (before < FREE_BARRIER)
        self._looks_at_barriers += int(at_barrier.sum())
        self._ns_at_barriers += int((times - starts)[at_barrier].sum())
        passed = held["kernel"][: np.searchsorted(held["index"], reads[-1])]
        self._barriers += int(((passed[1:] == FREE_BARRIER) & (passed[:-1] < FREE_BARRIER)).sum())

        # With nothing at the head, or a wait for a signal, the kernel before may have ended long ago.
        running = np.where(head == OTHER_PACKET, head, before) if self.frees_early else head
        found = np.zeros(len(times), SIGHTING)
        found["start"], found["end"], found["kernel"], found["queue"] = (
            starts,
            times,
            running,
            held["queue"][0],
        )
        sightings: Records = found[running < FREE_BARRIER]
        return sightings
