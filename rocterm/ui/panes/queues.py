"""The Queues pane."""

from collections.abc import Collection

from rocterm.model import units
from rocterm.model.target import Feature
from rocterm.ui import cells
from rocterm.ui.runs import Cell, Run, muted, strong
from rocterm.ui.scene import Scene
from rocterm.ui.theme import Ink
from rocterm.ui.widgets.pane import Pane
from rocterm.ui.widgets.table import Column, Table


def chosen_id(number: int, chosen: bool) -> Cell:
    return strong(f"▸{number}", Ink.ACCENT) if chosen else str(number)


class QueuesPane(Pane):
    def __init__(self) -> None:
        self.table = Table(sort="id")
        super().__init__("Queues", self.table)

    def show(self, scene: Scene, stalled: Collection[int | None], chosen: int | None = None) -> None:
        frame = scene.frame
        views = frame.queues

        def backlog(row: int, width: int) -> Cell:
            return Run(cells.number(views[row].backlog), Ink.BAD if row in stalled else Ink.TEXT)

        def busy(row: int, width: int) -> Cell:
            return cells.busy(views[row].busy, views[row].estimated)

        def gone_last() -> list[float]:
            return [view.queue.id + (view.queue.destroyed << 40) for view in views]

        looked = any(view.sample for view in views) or not scene.is_file
        id_width = max([3, *(len(str(view.queue.id)) + 1 for view in views)])
        columns = [
            Column(
                "id", id_width, lambda r, _: chosen_id(views[r].queue.id, r == chosen), gone_last, left=True
            ),
            Column("gpu", 3, lambda r, _: cells.label(views[r].queue.gpu), drop=3),
            Column("rate", 5, lambda r, _: units.count(views[r].rate), lambda: [v.rate for v in views]),
            Column("backlog", 7, backlog, lambda: [view.backlog for view in views], drop=1 if looked else 4),
            Column("busy", 5, busy, lambda: [view.busy for view in views]),
            Column("history", 7, lambda r, w: cells.history(scene, [r], w), None, True, 2, 40, 2 * looked),
            Column(
                "head",
                12,
                lambda r, width: cells.head(views[r], width, r in stalled),
                left=True,
                grow=3 * looked,
                drop=0 if looked else 5,
            ),
        ]
        self.table.empty = frame.status.why_not(Feature.WATCH) or (
            "This file has no queues." if scene.is_file else "The process has made no queue yet."
        )
        self.table.show(columns, range(len(views)))
        live = sum(not view.queue.destroyed for view in views)
        self.label(right=muted(f"{live} of {len(views)} live" if live < len(views) else str(live)))
