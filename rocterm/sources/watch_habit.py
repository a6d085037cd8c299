"""Learns whether a GPU moves its read index past a packet as the packet ends, or as it starts.

In the first case a packet stays at the head for its own time. In the second, for that of the one before.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable
from math import log
from operator import itemgetter

import numpy as np

from rocterm.model.records import Ints, Records
from rocterm.sources.watch_ring import FREE_BARRIER, OTHER_PACKET

LINGERING_NS = 200_000  # on average; far longer than a barrier takes by itself
LOOKS_TO_DECIDE = 8
ENOUGH_SIGHTED, MAX_PAIRS = 2000, 2048  # then the pairs are left as they are, which saves their cost
# Launches that look alike can differ in length, so the packet before must explain far more than the head.
MISFIT_RATIO, MISFIT_MARGIN = 3, 12

Pair = tuple[int, int]  # the packet before, and the head
KIND_BITS = 32
MIXER = np.uint32(0x9E3779B1)


def _kinds(packets: Records) -> Ints:
    """A hash of each one's kernel and the size of its grid."""
    (x, y, z), kernels = packets["grid"].T, packets["kernel"]
    kinds: Ints = (kernels * MIXER + x * y * z * (kernels < FREE_BARRIER)).astype(np.int64)
    return kinds


def _pairs(kinds: Ints, heads: Ints) -> dict[Pair, int]:
    distinct, counts = np.unique(kinds[heads - 1] << KIND_BITS | kinds[heads], return_counts=True)
    listed = (divmod(pair, 1 << KIND_BITS) for pair in distinct[:MAX_PAIRS].tolist())
    return dict(zip(listed, counts.tolist(), strict=False))


class Habit:
    """For all the queues of one process. Until there is evidence, it takes the packet's end."""

    def __init__(self) -> None:
        self._barriers = self._looks_at_barriers = self._ns_at_barriers = 0
        self._passed: Counter[Pair] = Counter()
        self._sighted: Counter[Pair] = Counter()
        self._judged_at = 0
        self._before_explains_more = False

    @property
    def frees_early(self) -> bool:
        """A barrier that waits for nothing lingers at the head only while the kernel before it runs on."""
        lingering = self._ns_at_barriers >= LINGERING_NS * max(self._barriers, 1)
        return self._before_explains_more or (lingering and self._looks_at_barriers >= LOOKS_TO_DECIDE)

    def note_barriers(self, passed: Records, ns_of_looks_at_them: Ints) -> None:
        kernels = passed["kernel"]
        self._barriers += int(((kernels[1:] == FREE_BARRIER) & (kernels[:-1] < FREE_BARRIER)).sum())
        self._looks_at_barriers += len(ns_of_looks_at_them)
        self._ns_at_barriers += int(ns_of_looks_at_them.sum())

    def note_pairs(self, passed: Records, sighted_indices: Ints) -> None:
        """A packet counts once however many looks found it, so that one long kernel proves nothing."""
        if len(passed) < 2 or self._judged_at >= ENOUGH_SIGHTED or len(self._passed) >= MAX_PAIRS:
            return
        indices, known = passed["index"].astype(np.int64), passed["kernel"] != OTHER_PACKET
        heads = 1 + np.flatnonzero((np.diff(indices) == 1) & known[1:] & known[:-1])
        kinds = _kinds(passed)
        self._passed.update(_pairs(kinds, heads))
        self._sighted.update(_pairs(kinds, heads[np.isin(indices[heads], sighted_indices)]))
        if (sighted := self._sighted.total()) > 1.2 * self._judged_at:
            best = self._fit(lambda pair: pair)
            by_before, by_head = (best - self._fit(itemgetter(side)) for side in (0, 1))
            self._before_explains_more = by_head > MISFIT_RATIO * by_before + MISFIT_MARGIN
            self._judged_at = sighted

    def _fit(self, group: Callable[[Pair], Hashable]) -> float:
        """The log-likelihood of what was sighted, if the chance of that depends on `group` alone."""
        tallies: defaultdict[Hashable, list[int]] = defaultdict(lambda: [0, 0])
        for pair, passed in self._passed.items():
            tally, sighted = tallies[group(pair)], min(self._sighted[pair], passed)
            tally[0] += sighted
            tally[1] += passed - sighted
        return sum(count * log(count / sum(tally)) for tally in tallies.values() for count in tally if count)
