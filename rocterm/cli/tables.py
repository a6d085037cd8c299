"""Lines up rows of text."""

from collections.abc import Sequence

from rocterm.model.units import UNKNOWN


def table(rows: Sequence[Sequence[object]], numeric: bool = False) -> list[str]:
    """None shows as a dash. In a `numeric` table, all columns but the last are aligned to the right."""
    cells = [[UNKNOWN if cell is None else str(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    align = str.rjust if numeric else str.ljust
    return ["  ".join([*map(align, row[:-1], widths), row[-1]]) for row in cells]
