"""Says which kernel each look found running."""

import numpy as np

from rocterm.model.records import SIGHTING, Ints, Records, no_records
from rocterm.sources.watch_habit import Habit
from rocterm.sources.watch_ring import FREE_BARRIER, OTHER_PACKET, Looks

LONGEST_SIGHTING_NS = 250_000_000  # one look does not stand for a time when the viewer was held up


def _kernels_at(held: Records, indices: Ints) -> Ints:
    known = held["index"].astype(np.int64)
    places = np.searchsorted(known[:-1], indices)
    return np.where(known[places] == indices, held["kernel"][places], OTHER_PACKET).astype(np.int64)


def sightings_of(held: Records, since: int, looks: Looks, habit: Habit) -> Records:
    """`since` is the time of the look before these. `held` is a RingFollower's."""
    if not len(held):
        return no_records(SIGHTING)
    times, reads, waiting = looks
    starts = np.maximum(np.append(since, times[:-1]), times - LONGEST_SIGHTING_NS)
    head, before = np.where(waiting, _kernels_at(held, reads), OTHER_PACKET), _kernels_at(held, reads - 1)

    passed = held[: np.searchsorted(held["index"], reads[-1])]
    habit.note_barriers(passed, (times - starts)[(head == FREE_BARRIER) & (before < FREE_BARRIER)])
    habit.note_pairs(passed, reads[waiting > 0])

    # With nothing at the head, or a wait for a signal, the kernel before may have ended long ago.
    running = np.where(head == OTHER_PACKET, head, before) if habit.frees_early else head
    found = np.zeros(len(times), SIGHTING)
    found["start"], found["end"] = starts, times
    found["kernel"], found["queue"] = running, held["queue"][0]
    sightings: Records = found[running < FREE_BARRIER]
    return sightings
