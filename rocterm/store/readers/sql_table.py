"""Replays another tool's SQL table of dispatches, whose columns are all numbers."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from rocterm.store.database import open_database
from rocterm.store.readers.foreign import Translator
from rocterm.store.readers.replay import Batches, Span


@dataclass(frozen=True)
class SqlTable:
    path: Path
    name: str  # quoted
    expressions: Mapping[str, str]  # SQL for each column that a Translator takes
    condition: str  # SQL that picks one process's kernels
    id_ranges: list[tuple[int, int]]

    def batches(self, translator: Translator, span: Span | None) -> Batches:
        """The file is closed between batches, so a job may have more files than we may have descriptors."""
        yield translator.opening()
        rows = f"{self.name} WHERE rowid BETWEEN ? AND ? AND {self.condition}"
        for done, ids in enumerate(self.id_ranges, 1):
            with open_database(self.path) as database:
                if span:
                    # Numbering the rows outside the span too keeps each key the same whatever the span.
                    names = {name: name for name in ("kernel", "gpu", "queue")}
                    terms = ", ".join(f"{self.expressions[name]} AS {name}" for name in names)
                    translator.number(database.columns(names, f"(SELECT DISTINCT {terms} FROM {rows})", *ids))
                within = " AND `end` >= ? AND start <= ?" if span else ""
                columns = database.columns(self.expressions, rows + within, *ids, *(span or ()))
                batch = translator.batch(translator.records(columns), done / len(self.id_ranges))
            yield batch
        yield translator.closing()
