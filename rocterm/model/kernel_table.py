"""Turns cells into a row for each kernel name. Columns are arrays, so 100,000 rows sort at once."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import numpy.typing as npt

from rocterm.model.code import Kernel
from rocterm.model.records import Floats, Ints, Records
from rocterm.model.tally import SAMPLED, UNTIMED, run_starts


@dataclass(frozen=True)
class KernelRow:
    """Times are in nanoseconds, and None where no call was timed."""

    kernel: Kernel
    calls: int
    timed: int
    total_ns: int  # of the timed calls
    sampled_ns: int  # an estimate of the time that it ran at watch depth
    share: float | None  # of the table's time, timed and sampled
    mean_ns: float | None
    p50_ns: float | None  # percentiles are estimates, within 6%
    p99_ns: float | None

    @property
    def name(self) -> str:
        return self.kernel.name


@dataclass(frozen=True)
class KernelTable:
    """KernelRow's columns, with NaN for None. Rows come by time, then by calls, the largest first."""

    kernels: tuple[Kernel, ...]  # all of the frame's, by key
    identity: Ints  # the first key that bore the row's name, which never changes
    key: Ints  # of the newest kernel that counts in the row
    calls: Ints
    timed: Ints
    total_ns: Ints
    sampled_ns: Ints
    share: Floats
    mean_ns: Floats
    p50_ns: Floats
    p99_ns: Floats

    @property
    def estimated(self) -> bool:
        """Whether the shares rest on sampling."""
        return bool(self.sampled_ns.any())

    def __len__(self) -> int:
        return len(self.key)

    def __getitem__(self, row: int) -> KernelRow:
        counts = (int(column[row]) for column in (self.calls, self.timed, self.total_ns, self.sampled_ns))
        calls, timed, total_ns, sampled_ns = counts
        figures = (column[row] for column in (self.share, self.mean_ns, self.p50_ns, self.p99_ns))
        known = (None if np.isnan(figure) else float(figure) for figure in figures)
        return KernelRow(self.kernels[self.key[row]], calls, timed, total_ns, sampled_ns, *known)

    def __iter__(self) -> Iterator[KernelRow]:
        return map(self.__getitem__, range(len(self)))


def _ratio(above: Ints, below: Ints, known: npt.NDArray[np.bool_]) -> Floats:
    ratio: Floats = np.divide(above, below, out=np.full(len(above), np.nan), where=known)
    return ratio


def tabulate(cells: Records, kernels: tuple[Kernel, ...], identities: Ints) -> KernelTable:
    names = identities[cells["kernel"]]
    order = np.argsort(names * (SAMPLED + 1) + cells["bin"], kind="stable")
    bins, calls, ns, keys = (cells[column][order] for column in ("bin", "calls", "total_ns", "kernel"))
    names = names[order]
    starts = run_starts(names)

    def by_name(column: Ints) -> Ints:
        return np.add.reduceat(column, starts)

    timed_calls = calls * (bins < UNTIMED)
    timed, total_ns, sampled_ns = by_name(timed_calls), by_name(ns * (bins < UNTIMED)), by_name(ns)
    sampled_ns -= total_ns
    running = np.cumsum(timed_calls)
    # A name's calls on several queues, or under several keys, share each bin.
    bin_starts = run_starts(names * (SAMPLED + 1) + bins)
    bin_ns, bin_calls = np.add.reduceat(ns, bin_starts), np.add.reduceat(calls, bin_starts)

    def percentile(rank: int) -> Floats:
        """The mean of the bin that holds the call of that rank, which is exact for a steady kernel."""
        wanted = running[starts] - timed_calls[starts] + (timed * rank + 99) // 100
        cell = np.searchsorted(running, wanted)
        place = np.searchsorted(bin_starts, cell, "right") - 1
        return _ratio(bin_ns[place], bin_calls[place], timed > 0)

    time, all_calls = total_ns + sampled_ns, by_name(calls)
    whole = np.full(len(time), time.sum())
    share = _ratio(time, whole, ((timed > 0) | sampled_ns.any()) & (whole > 0))
    ranking = np.lexsort((-all_calls, -time))
    columns: tuple[Any, ...] = (
        *(names[starts], np.maximum.reduceat(keys, starts).astype(np.int64)),
        *(all_calls, timed, total_ns, sampled_ns),
        *(share, _ratio(total_ns, timed, timed > 0), percentile(50), percentile(99)),
    )
    return KernelTable(kernels, *(column[ranking] for column in columns))
