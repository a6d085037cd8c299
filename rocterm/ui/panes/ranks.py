"""The Ranks pane: a row for each process of the job."""

from collections.abc import Callable, Sequence

from rocterm.model import units
from rocterm.model.findings import FindingKind
from rocterm.model.job import JobFrame
from rocterm.ui import cells, draw
from rocterm.ui.runs import Cell, Run, chip, fit, line, muted, strong
from rocterm.ui.scene import Scene, matching
from rocterm.ui.theme import Ink
from rocterm.ui.widgets.pane import Pane
from rocterm.ui.widgets.table import Column, Table


class RanksPane(Pane):
    def __init__(self) -> None:
        self.table = Table(sort="rank", empty="No process matches the filter.")
        super().__init__("Ranks", self.table)
        self._processes: list[int] = []

    @property
    def process(self) -> int | None:
        return None if self.table.row is None else self._processes[self.table.row]

    def point_at(self, process: int) -> None:
        self.table.move_to(self._processes.index(process))

    def show(self, job: JobFrame, scenes: Sequence[Scene], pattern: str) -> None:
        ranks = job.ranks
        frames = [rank.frame for rank in ranks]
        odd = {finding.process for finding in job.findings if finding.kind is FindingKind.ODD_RANK}
        self._processes = [frame.process for frame in frames]

        def rank(row: int, width: int) -> Cell:
            number = cells.label(frames[row].target.rank)
            return strong(f"{number} ◀", Ink.BAD) if frames[row].process in odd else strong(number)

        def state(row: int, width: int) -> Cell:
            if frames[row].process in odd:
                return chip("differs", Ink.BAD)
            if frames[row].status.ended and not scenes[frames[row].process].is_file:
                return muted("ended")
            if ranks[row].stalled:
                return Run("waits" if ranks[row].waits_in_collective else "stalled", Ink.WARN)
            return Run(frames[row].status.depth.value, Ink.GOOD)

        def shares(title: str, values: list[float | None], ink: Ink, drop: int) -> Column:
            def cell(row: int, width: int) -> Cell:
                figure = cells.busy(values[row], ranks[row].estimated)
                return line(
                    draw.meter(values[row], width - 6, ink) if width > 10 else "", fit(figure, 6, right=True)
                )

            return Column(title, max(len(title) + 1, 6), cell, lambda: values, grow=2, most=18, drop=drop)

        def figures(
            title: str, values: Sequence[float | None], shown: Callable[[int], Cell], drop: int
        ) -> Column:
            return Column(title, max(len(title) + 1, 7), lambda row, _: shown(row), lambda: values, drop=drop)

        def gpus(row: int, width: int) -> Cell:
            used = sorted({view.queue.gpu for view in frames[row].queues if view.queue.gpu is not None})
            return muted(",".join(map(str, used)) or units.UNKNOWN)

        def history(row: int, width: int) -> Cell:
            return cells.history(scenes[frames[row].process], range(len(frames[row].queues)), width)

        def head(row: int, width: int) -> Cell:
            view = ranks[row].queue
            return cells.head(view, width, ranks[row].stalled) if view else muted(units.UNKNOWN)

        hosts = [frame.target.host or units.UNKNOWN for frame in frames]
        host = Column("host", 12, lambda row, _: muted(hosts[row]), lambda: hosts, left=True, drop=3)
        columns = [
            Column("rank", 5, rank, lambda: range(len(ranks)), left=True),
            Column("state", 9, state, left=True),
            *[host] * (len(set(hosts)) > 1),
            Column("pid", 7, lambda row, _: muted(cells.label(frames[row].target.pid)), drop=5),
            Column("gpu", 3, gpus, drop=4),
            figures("rate", [f.rate for f in frames], lambda row: units.count(frames[row].rate), 0),
            shares("busy", [rank.busy for rank in ranks], Ink.GOOD, 0),
            shares("collectives", [rank.collectives for rank in ranks], Ink.VIOLET, 2),
            figures("backlog", [f.backlog for f in frames], lambda row: cells.number(frames[row].backlog), 1),
            Column("history", 10, history, left=True, grow=2, most=40, drop=6),
            Column("head", 14, head, left=True, grow=3, wish=21),
        ]
        words = [
            f"{r.label} {r.frame.target.pid} {r.frame.target.host} {r.frame.target.command}" for r in ranks
        ]
        self.table.show(columns, self._processes, matching([text.lower() for text in words], pattern))
        self.label(chip(f"/{pattern}", Ink.ACCENT) if pattern else "", muted(str(len(ranks))))
