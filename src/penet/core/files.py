"""Listing input files, and writing files so that none is ever half written."""

import glob
import json
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import takewhile
from pathlib import Path, PurePosixPath
from typing import Any

MARKER = ".penet"  # names the command that owns an output folder
SCRATCH = ".penet~"  # starts the name of whatever is still being written
_RESULTS = ("labels", "predict", "train cpen", "train fpen", "train road")


def owner(folder: Path) -> str | None:
    """The command that wrote `folder`, if any did."""
    marker = folder / MARKER
    return marker.read_bytes().strip().decode(errors="replace") if os.path.isfile(marker) else None  # noqa: PTH113


def visible_files(folder: Path, suffixes: tuple[str, ...]) -> list[Path]:
    """Files in `folder` and below that end in one of `suffixes`, in any letter case. Dot files are skipped.

    So are penet's own results below it: copies of photos, objects' points and annotated pictures are no input.
    Links are followed, but no folder is listed twice, and none that a link leads back up to.
    """
    found = []
    seen = set[Path]()
    tops = [folder]
    home = folder.resolve()
    for top in tops:  # links join the end of this list, so a folder goes by its real name if it has one here
        for parent, folders, names in os.walk(top):
            if (real := Path(parent).resolve()) in seen:
                folders.clear()
                continue
            seen.add(real)
            folders[:] = sorted(name for name in folders if name[0] != "." and owner(real / name) not in _RESULTS)
            links = filter(Path.is_symlink, (Path(parent, name) for name in folders))
            tops += [link for link in links if link.resolve() not in (*real.parents, *home.parents)]
            found += [Path(parent, name) for name in names if name.lower().endswith(suffixes) and name[0] != "."]
    return sorted(found)


def matching_files(folder: Path, pattern: Path, suffixes: tuple[str, ...]) -> list[Path]:
    """The files that a shell pattern names in `folder`, each once. `**` goes where `visible_files` does.

    No wildcard leads to the pictures that `penet predict` drew.
    """
    head = Path(*takewhile(lambda part: part != "**", pattern.parts))
    names = [Path(name) for name in glob.glob(str(head), root_dir=folder)]  # noqa: PTH207
    passed = {step for name in names for step in (name, *name.parents[:-1])}
    drawn = {step for step in passed if owner(folder / step) == "predict"}
    paths = [folder / name for name in names if drawn.isdisjoint((name, *name.parents))]
    if head != pattern:
        rest = pattern.relative_to(head)
        paths = [p for top in paths for p in visible_files(top, suffixes) if p.relative_to(top).full_match(rest)]
    unique: dict[Path, Path] = {}
    for path in sorted(path for path in paths if path.name.lower().endswith(suffixes) and path.is_file()):
        real = path.parent.resolve() / path.name
        if real not in unique or real == folder.resolve() / path.relative_to(folder):
            unique[real] = path
    return sorted(unique.values())


def below(folder: Path, name: str, suffix: str) -> Path:
    """The file in `folder` for a photo's relative `name`, which cannot lead out of it."""
    parts = [part for part in PurePosixPath(name).parts if part not in ("/", "..")]
    return folder.joinpath(*parts).with_suffix(suffix)


def scratch_name() -> str:
    return SCRATCH + uuid.uuid4().hex[:8]


def discard(scratch: Path) -> None:
    """Remove a scratch file or folder, as far as possible."""
    shutil.rmtree(scratch, ignore_errors=True)
    with suppress(OSError):
        scratch.unlink()


@contextmanager
def locked(path: Path, wait: bool = True) -> Iterator[None]:
    """Hold a lock file, which a kill releases too. Without `wait`, one that is held raises `TimeoutError`."""
    from filelock import FileLock

    with FileLock(path, blocking=wait):
        try:
            yield
        finally:
            discard(path)


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a scratch path that replaces `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(scratch_name() + path.suffix)
    try:
        yield scratch
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    """Always valid UTF-8: the bytes of a file name in another encoding are written as escapes."""
    with atomic(path) as scratch:
        scratch.write_text(text, encoding="utf-8", errors="backslashreplace")


def write_json(path: Path, value: Any, indent: int | None = None) -> None:
    write_text(path, json.dumps(value, indent=indent, allow_nan=False) + "\n")
