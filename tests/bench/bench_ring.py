"""From the ring to a frame, on one core. The records are written here, as no launcher is fast enough."""

import time

import numpy as np

from rocterm.model.aggregate import Aggregate
from rocterm.model.code import KernelSymbol
from rocterm.native.ring import Ring, native
from rocterm.sources import engine
from rocterm.sources.catalog import Catalog
from tests.bench.figures import Figure
from tests.engine.forgery import packed, records_of, ring_file, write_events

BATCH = 65_536


def write_batch(ring, kernels, queues, chance):
    shared, first = ring.shared, ring.shared.launches_written
    numbers = np.arange(first, first + BATCH, dtype=np.uint64)
    place, stamp = first % native().RING_RECORDS, first // native().RING_RECORDS * 2 + 1
    launches, endings = (records[place : place + BATCH] for records in records_of(ring))
    launch = packed("ring_launch", stamp=stamp, timing=255, grid=[4096, 1, 1], workgroup=[256, 1, 1])
    launches[:] = np.frombuffer(launch, np.uint64)
    launches[:, 0] |= numbers % np.uint64(queues) << np.uint64(32)
    launches[:, 1] = launches[:, 3] = endings[:, 1] = numbers
    launches[:, 2] = 64 * chance.integers(kernels, size=BATCH)
    endings[:, 0] = stamp
    endings[:, 2] = time.clock_gettime_ns(time.CLOCK_BOOTTIME) - 200 * np.arange(BATCH, 0, -1) - 10_000
    endings[:, 3] = endings[:, 2] + np.uint64(2000) + launches[:, 2] % np.uint64(5000)
    shared.launches_written = shared.endings_written = first + BATCH


def rates(kernels, queues, batches):
    catalog, aggregate, chance = Catalog(), Aggregate(), np.random.default_rng(1)
    for number in range(kernels):
        catalog.announce(64 * number, KernelSymbol(f"kernel_{number}"))
    with ring_file() as file, Ring.from_fd(file.fileno(), 1) as ring:
        write_events(ring, [(native().RING_SNAPSHOT_END, 1, 0, b"")])
        source = engine.EngineSource(ring, catalog)
        for _ in range(batches):
            write_batch(ring, kernels, queues, chance)
            began = time.thread_time()
            batch = source.poll()
            read = time.thread_time()
            aggregate.add(batch)
            aggregate.frame()
            assert len(batch.dispatches) == BATCH
            yield BATCH / (time.thread_time() - began) / 1e6, BATCH / (read - began) / 1e6


def measure(quick):
    for kernels, queues in ((300, 4), (3000, 40)):
        whole, source_alone = zip(*list(rates(kernels, queues, 10 if quick else 60))[2:], strict=True)
        what = f"ring to frame, {kernels:,} kernels on {queues} queues"
        yield Figure(what, whole, "million a second", "5 million", source_alone, "to batches alone")
