"""Lines of camera text files, with errors that name the line."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from penet.core.errors import UserError, reading


def numbered_lines(path: Path, what: str) -> list[tuple[int, str]]:
    with reading(path, what):
        return [(number, line.strip()) for number, line in enumerate(path.read_text("utf-8-sig").splitlines(), 1)]


@contextmanager
def at_line(path: Path, number: int) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise UserError(f"{path}, line {number}: {error}. Export the cameras again.") from None


def numbers(line: str, count: int) -> list[float]:
    values = [float(word) for word in line.split()]
    if len(values) != count:
        raise ValueError(f"{len(values)} numbers where {count} are expected")
    return values
