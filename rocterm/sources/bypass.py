"""While tracing, looks from outside for the queues that the engine has never seen."""

from dataclasses import replace

from rocterm.model.batch import Batch
from rocterm.sources.catalog import Catalog
from rocterm.sources.watch import WatchSource

BYPASSES = "Its packets bypass the engine, so they are counted as missed. Watching (t) shows their kernels."


class BypassLookout:
    def __init__(self, watch: WatchSource, catalog: Catalog) -> None:
        self._watch, self._catalog = watch, catalog
        self._known_to_engine: set[int] = set()
        self._written: dict[int, tuple[int, int]] = {}  # by queue key: at the last two looks

    def note(self, traced: Batch) -> None:
        self._known_to_engine.update(sample.queue for sample in traced.samples)

    def look(self) -> Batch:
        """Packets count as missed one look late, when the engine has had time to report their queue."""
        survey = self._watch.survey()
        samples = tuple(sample for sample in survey.samples if sample.queue not in self._known_to_engine)
        missed, written = 0, {}
        for sample in samples:
            older, newer = self._written.get(sample.queue, (sample.write_index, sample.write_index))
            written[sample.queue] = newer, sample.write_index
            queue_id = self._catalog.queues[sample.queue].id
            if newer > older and (launches := self._watch.launches_among(queue_id, older, newer)):
                missed += launches
                self._catalog.counted[sample.queue] = newer
                self._catalog.queue(queue_id, blind_spot=BYPASSES)
        self._written = written
        marked = self._catalog.batch(survey.time).queues
        return replace(survey, samples=samples, queues=survey.queues + marked, missed=missed, status=None)

    def close(self) -> None:
        for queue in self._catalog.queues:
            if queue.blind_spot == BYPASSES and not queue.destroyed:
                self._catalog.queue(queue.id, blind_spot=None)
