"""Messages and progress bars."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from rich import progress
from rich.console import Console

MOST_ROWS = 20  # that are printed of a table in a file
# No markup: file and class names stay text.
console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)


def print_table(rows: list[dict[str, Any]], file: Path | None = None, total: int | None = None) -> None:
    """If `file` holds the table, with `total` rows, only the first are printed."""
    total = total or len(rows)
    rows = rows[:MOST_ROWS] if file else rows
    lines = [list(rows[0]), *(["" if value is None else str(value) for value in row.values()] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        console.print("  ".join(cell.ljust(width) for cell, width in zip(line, widths, strict=True)).rstrip())
    if total > len(rows):
        console.print(f"... and {total - len(rows)} more in {file}")


def track[T](items: Iterable[T], description: str, total: int | None = None) -> Iterable[T]:
    return progress.track(items, description, total, console=console, transient=True, disable=not console.is_terminal)
