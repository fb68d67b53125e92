"""Listing input files, and writing outputs so that nothing is half written or overwritten unasked."""

import json
import os
import shutil
import tempfile
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path, PurePosixPath
from typing import Any

from penet.core.errors import UserError

MARKER = ".penet"  # names the command that owns an output folder
LISTING = ".penet-files"  # the files that its last run wrote
_RESULTS = ("labels", "predict", "train cpen", "train fpen", "train road")


def _owner(folder: Path) -> str | None:
    marker = folder / MARKER
    return marker.read_bytes().strip().decode(errors="replace") if os.path.isfile(marker) else None  # noqa: PTH113


def visible_files(folder: Path, suffixes: tuple[str, ...]) -> list[Path]:
    """Files in `folder` and below that end in one of `suffixes`, in any letter case. Dot files are skipped.

    So are penet's own results below it: links to photos, objects' points and annotated pictures are no input.
    """
    found = []
    for parent, folders, names in os.walk(folder, followlinks=True):
        folders[:] = [
            name for name in folders if not name.startswith(".") and _owner(Path(parent, name)) not in _RESULTS
        ]
        found += [Path(parent, name) for name in names if name.lower().endswith(suffixes) and name[0] != "."]
    return sorted(found)


def below(folder: Path, name: str, suffix: str) -> Path:
    """The file in `folder` for a photo's relative `name`, which cannot lead out of it."""
    parts = [part for part in PurePosixPath(name).parts if part not in ("/", "..")]
    return folder.joinpath(*parts).with_suffix(suffix)


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a scratch path that replaces `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{uuid.uuid4().hex[:8]}.{path.name}")
    try:
        yield scratch
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with atomic(path) as scratch:
        scratch.write_text(text, encoding="utf-8")


def write_json(path: Path, value: Any, indent: int | None = None) -> None:
    write_text(path, json.dumps(value, indent=indent, allow_nan=False) + "\n")


@dataclass(frozen=True)
class OutputFolder:
    """A folder that `command` may write to. It is created only once there is something to write."""

    path: Path
    command: str

    @classmethod
    def claim(cls, out: Path | None, command: str) -> OutputFolder:
        """Accept a new or empty folder, or one that the same command wrote."""
        if out is None:
            name = f"{command.replace(' ', '-')}-{datetime.now():%Y%m%d-%H%M%S}-{uuid.uuid4().hex[:4]}"
            out = Path("runs", name)
        nearest = next(path for path in (out, *out.absolute().parents) if path.exists())
        if not nearest.is_dir() or not os.access(nearest, os.W_OK):
            raise UserError(f"out={out} cannot be written: {nearest} is not a writable folder. Choose another.")
        if out.exists() and _owner(out) != command and any(out.iterdir()):
            raise UserError(f"out={out} holds files that `penet {command}` did not write. Choose a new folder.")
        return cls(out, command)

    def create(self) -> Path:
        write_text(self.path / MARKER, self.command + "\n")
        return self.path

    @contextmanager
    def updating(self, spared: Iterable[Path] = ()) -> Iterator[Path]:
        """Yield a scratch folder, whose files replace the last run's if the block succeeds. Others' files stay."""
        is_new, listing = not self.path.exists(), self.create() / LISTING
        earlier = set(json.loads(listing.read_bytes())) if listing.is_file() else set()
        with tempfile.TemporaryDirectory(prefix=".", dir=self.path) as scratch:
            try:
                yield Path(scratch)
            except UserError:
                if is_new:
                    shutil.rmtree(self.path)
                raise
            names = {f"{top}/{n}"[len(scratch) + 1 :] for top, _, files in os.walk(scratch) for n in files}
            write_json(listing, sorted(earlier | names))  # after a kill, the next run still knows them all
            for parent in {(self.path / name).parent for name in names}:
                parent.mkdir(parents=True, exist_ok=True)
            for name in names:
                Path(scratch, name).replace(self.path / name)
        home, spared = self.path.resolve(), {path.resolve() for path in spared}
        for path in (home / name for name in earlier - names):
            if path not in spared and path.parent.resolve().is_relative_to(home):
                path.unlink(missing_ok=True)
                with suppress(OSError):  # it stops at the first folder that is not empty
                    os.removedirs(path.parent)
        write_json(listing, sorted(names))
