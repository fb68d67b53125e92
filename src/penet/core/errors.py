"""The error for mistakes that the user can fix."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path


class UserError(Exception):
    """Bad input or settings. The message names the file or setting, the cause and the remedy."""


class Terminated(SystemExit):
    """The process was sent SIGTERM, as on pre-emption, and has saved what it could."""

    STATUS = 143

    def __init__(self) -> None:
        super().__init__(self.STATUS)


def cause_of(error: Exception) -> str:
    """A library's error as part of a sentence."""
    if callable(listed := getattr(error, "errors", None)):  # pydantic's, whose first line only counts them
        first = listed()[0]
        where = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in first["loc"])
        return f"{where.lstrip('.') or 'the file'}: {first['msg']}"
    return (str(error).strip().splitlines() or [type(error).__name__])[0].rstrip(".")


@contextmanager
def reading(path: Path, what: str, *errors: type[Exception]) -> Iterator[None]:
    """Turn a library's failure to read `path` into a `UserError` that says `what` was expected."""
    caught: tuple[type[Exception], ...] = (OSError, ValueError, *errors)
    try:
        yield
    except FileNotFoundError:
        raise UserError(f"{path} does not exist. Give the path of {what}.") from None
    except caught as error:
        raise UserError(f"{path} cannot be read as {what}: {cause_of(error)}. Repair or replace the file.") from error


def require_path(path: Path, setting: str) -> None:
    if not path.exists():
        raise UserError(f"{setting}={path} does not exist. Check the path.")


def require_folder(path: Path, setting: str) -> None:
    require_path(path, setting)
    if not path.is_dir():
        raise UserError(f"{setting}={path} is not a folder. Check the path.")


def repeats(values: Iterable[object]) -> list[str]:
    """The values that occur more than once, for a message."""
    return [str(value) for value, count in Counter(values).items() if count > 1]


def some(names: list[str], most: int = 3) -> str:
    """The first few names, for a message."""
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")
