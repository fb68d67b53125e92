"""A command's output folder: one run at a time writes there, and it replaces only its own files."""

import json
import os
import uuid
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime
from itertools import takewhile
from pathlib import Path

from penet.core.errors import UserError, some
from penet.core.files import MARKER, SCRATCH, discard, locked, owner, scratch_name, write_json, write_text

LISTING = ".penet-files"  # the files that the last run wrote
LOCK = ".penet-lock"


@dataclass(frozen=True)
class OutputFolder:
    path: Path
    command: str

    @classmethod
    @contextmanager
    def claim(cls, out: Path | None, command: str) -> Iterator[OutputFolder]:
        """Hold a new or empty folder, or one that the same command wrote. A new one that stays empty is removed."""
        if out is None:
            name = f"{command.replace(' ', '-')}-{datetime.now():%Y%m%d-%H%M%S}-{uuid.uuid4().hex[:4]}"
            out = Path("runs", name)
        upward = out, *out.absolute().parents
        new = list(takewhile(lambda path: not path.exists(), upward))
        if not (nearest := upward[len(new)]).is_dir() or not os.access(nearest, os.W_OK):
            raise UserError(f"out={out} cannot be written: {nearest} is not a writable folder. Choose another.")
        if owner(out) != command and not all(path.name.startswith((LOCK, SCRATCH)) for path in out.glob("*")):
            raise UserError(f"out={out} holds files that `penet {command}` did not write. Choose a new folder.")
        with ExitStack() as stack:
            stack.callback(_remove_if_empty, new)
            out.mkdir(parents=True, exist_ok=True)
            try:
                stack.enter_context(locked(out / LOCK, wait=False))
            except TimeoutError:
                raise UserError(f"out={out} is in use by another run. Wait for it, or choose a new folder.") from None
            for left in out.glob(f"{SCRATCH}*"):  # by a run that was killed
                discard(left)
            yield cls(out, command)

    def create(self) -> Path:
        """Mark the folder as this command's."""
        write_text(self.path / MARKER, self.command + "\n")
        return self.path

    def written(self) -> set[str]:
        """The relative names of the files that `updating` put here."""
        listing = self.path / LISTING
        return set(json.loads(listing.read_bytes())) if listing.is_file() else set()

    @contextmanager
    def updating(self, spared: Iterable[Path] = ()) -> Iterator[Path]:
        """Yield a scratch folder, whose files replace the last run's if the block succeeds. Others' files stay."""
        earlier = self.written()
        scratch = self.path / scratch_name()
        scratch.mkdir()
        try:
            yield scratch
            names = {f"{top}/{n}"[len(str(scratch)) + 1 :] for top, _, files in os.walk(scratch) for n in files}
            if earlier and (theirs := sorted(name for name in names - earlier if (self.path / name).exists())):
                raise UserError(
                    f"out={self.path} holds {some(theirs)}, which this run would replace but penet did not write. "
                    "Move that away, or choose a new folder."
                )
            write_json(self.create() / LISTING, sorted(earlier | names))  # after a kill, the next run knows them all
            for parent in {(self.path / name).parent for name in names}:
                parent.mkdir(parents=True, exist_ok=True)
            for name in names:
                (scratch / name).replace(self.path / name)
        finally:
            discard(scratch)
        home = self.path.resolve()
        spared = {path.resolve() for path in spared}
        for path in (home / name for name in earlier - names):
            if path not in spared and path.parent.resolve().is_relative_to(home):
                path.unlink(missing_ok=True)
                with suppress(OSError):  # it stops at the first folder that is not empty
                    os.removedirs(path.parent)
        write_json(self.path / LISTING, sorted(names))


def _remove_if_empty(folders: list[Path]) -> None:
    for folder in folders:
        with suppress(OSError):
            folder.rmdir()
