"""The user's cache folder. An entry is a file, named by a digest of all that it was made from."""

import atexit
import hashlib
import os
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path

import numpy as np
import platformdirs

from penet.core.files import SCRATCH, discard, locked, scratch_name, visible_files

LARGEST = 10 << 30  # bytes; beyond this, the entries that were used longest ago go
KEPT_SECONDS = 24 * 3600  # but none that a running command may still need
_allowance = 0  # bytes that this process may add before it prunes again


def folder() -> Path:
    """On a machine with no writable cache folder, one that lasts as long as the process."""
    path = platformdirs.user_cache_path("penet")
    with suppress(OSError):
        path.mkdir(parents=True, exist_ok=True)
    return path if os.access(path, os.W_OK) else _temporary()


@lru_cache
def _temporary() -> Path:
    path = tempfile.mkdtemp(prefix="penet-")
    atexit.register(shutil.rmtree, path, ignore_errors=True)
    return Path(path)


def key(*parts: object) -> str:
    """Changes with any part, with the file at any path among them, and with penet's code."""
    digest = hashlib.sha256(_code())
    for part in parts:
        if isinstance(part, Path):
            part = _stamp(part)
        digest.update(b"\0" + (part.tobytes() if isinstance(part, np.ndarray) else repr(part).encode()))
    return digest.hexdigest()[:32]


def _stamp(path: Path) -> tuple[str, int, int, int]:
    status = path.stat()
    return os.path.abspath(path), status.st_size, status.st_mtime_ns, status.st_ctime_ns  # noqa: PTH100


@lru_cache
def _code() -> bytes:
    return repr([_stamp(path) for path in visible_files(Path(__file__).parents[1], (".py", ".html"))]).encode()


def lookup(name: str) -> Path | None:
    """The entry, if there is one. It counts as used now."""
    path = folder() / name
    try:
        os.utime(path)
    except OSError:
        return path if path.exists() else None  # it may be another user's
    return path


@contextmanager
def writing() -> Iterator[Path]:
    """Yield a scratch folder, whose files become entries if the block succeeds. Every entry is made this way."""
    global _allowance
    scratch = folder() / scratch_name()
    with locked(scratch.with_suffix(".lock")):
        try:
            scratch.mkdir()
            yield scratch
            for path in sorted(scratch.iterdir()):
                _allowance -= path.stat().st_size
                path.replace(scratch.with_name(path.name))
        finally:
            discard(scratch)
    if _allowance <= 0:
        _allowance = LARGEST // 100
        prune()


def remember(name: str, make: Callable[[], bytes]) -> bytes:
    if path := lookup(name):
        return path.read_bytes()
    content = make()
    with writing() as scratch:
        (scratch / name).write_bytes(content)
    return content


def prune() -> None:
    """Remove what killed runs left, and then the oldest entries."""
    entries = []
    for path in folder().iterdir():
        with suppress(OSError):  # another run may be at work here
            if path.name.startswith(SCRATCH):
                with locked(path.with_suffix(".lock"), wait=False):
                    discard(path.with_suffix(""))
            else:
                status = path.stat()
                entries.append((status.st_mtime, status.st_size, path))
    excess = sum(size for _, size, _ in entries) - LARGEST
    for used, size, path in sorted(entries):
        if excess > 0 and used < time.time() - KEPT_SECONDS:
            with suppress(OSError):
                path.unlink()
                excess -= size
