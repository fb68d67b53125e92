"""Messages and progress bars."""

from collections.abc import Iterable
from typing import Any

from rich import progress
from rich.console import Console

# No markup: file and class names stay text.
console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)


def print_table(rows: list[dict[str, Any]]) -> None:
    lines = [list(rows[0]), *(["" if value is None else str(value) for value in row.values()] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        console.print("  ".join(cell.ljust(width) for cell, width in zip(line, widths, strict=True)).rstrip())


def track[T](items: Iterable[T], description: str, total: int | None = None) -> Iterable[T]:
    return progress.track(items, description, total, console=console, transient=True, disable=not console.is_terminal)
