"""What each queue did over time, in buckets of equal width."""

from dataclasses import dataclass

from rocterm.model.records import Ints


@dataclass(frozen=True)
class Activity:
    """Each array has a row for each queue key and a column for each bucket."""

    origin: int  # start of the first bucket
    width: int
    calls: Ints
    busy_ns: Ints  # the union of the timed dispatches
    sampled_ns: Ints  # the union of the sightings
