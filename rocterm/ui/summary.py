"""A job as Markdown, to paste into a bug report or a chat."""

import re
from collections.abc import Iterable, Sequence
from itertools import islice

from rocterm import __version__
from rocterm.model import units
from rocterm.model.frames import Frame
from rocterm.model.queue_views import WELL_TIMED
from rocterm.ui import cells
from rocterm.ui.runs import plain
from rocterm.ui.scene import short_name
from rocterm.ui.stage import Stage

# Terminals ignore a long clipboard message, and some pass on no more than 8 kB.
MAX_ROWS = 10
MAX_TEXT = 200
NAME_WIDTH = 80


def _literal(text: str) -> str:
    """A code span, in which nothing is markup, a link or a mention."""
    text = (text if len(text) <= MAX_TEXT else text[:MAX_TEXT] + "…").replace("\n", " ")
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    return f"{fence} {text} {fence}" if "`" in text or not text else f"`{text}`"


def _table(titles: Sequence[str], rows: Iterable[Sequence[str]]) -> list[str]:
    """The last column is text."""
    body = [[cell.replace("|", r"\|") for cell in row] for row in rows]
    rule = [*["--:"] * (len(titles) - 1), ":--"]
    return ["", *(f"| {' | '.join(row)} |" for row in (titles, rule, *body))] if body else []


def _kernels(stage: Stage, frames: Sequence[Frame]) -> list[str]:
    table = frames[0].kernel_table() if len(frames) == 1 else stage.job.kernel_table()
    rows = (
        [
            cells.about(cells.share(row.share), table.estimated or row.timed < WELL_TIMED * row.calls),
            cells.number(row.calls),
            units.duration(row.mean_ns),
            units.duration(row.p99_ns),
            _literal(short_name(row.name, NAME_WIDTH)),
        ]
        for row in islice(table, MAX_ROWS)
    )
    return _table(("GPU time", "calls", "mean", "~p99", "kernel"), rows)


def _queues(stage: Stage, frames: Sequence[Frame]) -> list[str]:
    views = [(frame, view) for frame in frames for view in frame.queues if not view.queue.destroyed]
    views.sort(key=lambda pair: -(pair[1].backlog or 0))
    rows = (
        [
            f"{stage.label(frame.process)}: " * (len(frames) > 1) + str(view.queue.id),
            units.count(view.rate),
            cells.number(view.backlog),
            cells.busy(view.busy, view.estimated),
            _literal(plain(cells.head(view, NAME_WIDTH, stalled=False))),
        ]
        for frame, view in views[:MAX_ROWS]
    )
    return _table(("queue", "rate", "backlog", "busy", "head"), rows)


def markdown(stage: Stage, process: int | None) -> str:
    frames = stage.frames(process)
    target = frames[0].target
    who = stage.label(frames[0].process) if len(frames) == 1 else f"{len(frames)} processes"
    gpus = sorted({gpu.name or gpu.gfx_target or "" for frame in frames for gpu in frame.target.gpus} - {""})
    dispatches, timed, dropped, missed = (
        sum(getattr(frame, name) for frame in frames) for name in ("dispatches", "timed", "dropped", "missed")
    )
    losses = f", {dropped:,} dropped, {missed:,} missed" * stage.counts_losses
    length = units.duration(max(frame.time - frame.began for frame in frames))
    lines = [
        f"### rocterm {__version__}: {who}" + " (simulated GPU)" * stage.simulated,
        "",
        " on ".join(map(_literal, filter(None, (target.command, ", ".join(gpus))))),
        f"{dispatches:,} dispatches in {length}: {timed:,} timed{losses}.",
    ]
    remarks = [*map(stage.headline, stage.findings(process)), *stage.notes(process)][:MAX_ROWS]
    lines += ["", *(f"- {_literal(remark)}" for remark in remarks)] if remarks else []
    return "\n".join([*lines, *_kernels(stage, frames), *_queues(stage, frames), ""])
