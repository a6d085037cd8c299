import collections
import contextlib

from rocterm.model.aggregate import Aggregate
from rocterm.process.handle import Process
from rocterm.sources.catalog import Catalog
from rocterm.sources.watch import WatchSource
from tests.support.waiting import wait_until


class Watcher(contextlib.AbstractContextManager):
    """A watch source, and all that it has reported."""

    def __init__(self, pid):
        self.process, self.catalog, self.aggregate = Process(pid), Catalog(), Aggregate()
        self.source = WatchSource(self.process, self.catalog)
        self.batches = []

    def __exit__(self, *_):
        self.process.close()

    def take(self, batch):
        self.batches.append(batch)
        self.aggregate.add(batch)
        self.frame = self.aggregate.frame()
        return self.frame

    def poll(self):
        return self.take(self.source.poll())

    def survey(self):
        return self.take(self.source.survey())

    def close(self):
        return self.take(self.source.close())

    def until(self, condition, what):
        """Polls until `condition` gives something true for the frame, and returns that."""
        return wait_until(lambda: condition(self.poll()), what)

    def calls(self):
        keys = (key for batch in self.batches for key in batch.dispatches["kernel"].tolist())
        return collections.Counter(self.frame.kernels[key].name for key in keys)

    def sampled_ns(self):
        found = collections.Counter()
        for start, end, key, _ in (row for batch in self.batches for row in batch.sightings.tolist()):
            found[self.frame.kernels[key].name] += end - start
        return found

    def code_with(self, symbol):
        return [code for code in self.frame.code_objects if symbol in {k.symbol for k in code.kernels}]


def busiest(frame):
    return max(frame.queues, key=lambda view: view.backlog or 0)
