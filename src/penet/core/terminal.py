"""Messages and progress bars."""

from collections.abc import Iterable
from typing import TypeVar

from rich import progress
from rich.console import Console

T = TypeVar("T")

# No markup: file and class names stay text.
console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)


def track(items: Iterable[T], description: str, total: int | None = None) -> Iterable[T]:
    return progress.track(items, description, total, console=console, transient=True, disable=not console.is_terminal)
