"""The boxes of each finished part, noted as they come. An interrupted run resumes from them, and ranks share them."""

import base64
import uuid
from contextlib import suppress
from typing import TextIO

import numpy as np

from penet.core.boxes import Boxes
from penet.core.files import write_text
from penet.core.output import OutputFolder
from penet.inference.detector import Found

FOLDER = ".progress"


class Journal:
    """A file for each process, and in it a line for each part. A line that a kill cut short is passed over."""

    def __init__(self, out: OutputFolder) -> None:
        self._out = out
        self._file: TextIO | None = None
        self._lines: dict[str, str] = {}
        self.reload()

    def reload(self) -> None:
        for path in sorted((self._out.path / FOLDER).glob("*.txt")):
            with suppress(FileNotFoundError), path.open(encoding="ascii", errors="replace") as file:
                self._lines |= {line.partition(" ")[0]: line for line in file if line.endswith(" .\n")}

    def __contains__(self, key: str) -> bool:
        return key in self._lines

    def __getitem__(self, key: str) -> Found:
        _, table, closer, _ = self._lines[key].split(" ")
        rows = np.frombuffer(base64.b64decode(table), "<f4").reshape(-1, 6).astype(float)
        return Found(Boxes(rows[:, :4], rows[:, 4].astype(int), rows[:, 5]), float(closer))

    def __setitem__(self, key: str, found: Found) -> None:
        boxes = found.boxes
        rows = np.column_stack([boxes.xyxy, boxes.labels, boxes.confidence]).astype("<f4")
        self._lines[key] = f"{key} {base64.b64encode(rows.tobytes()).decode()} {found.closer} .\n"
        if self._file is None:
            (folder := self._out.create() / FOLDER).mkdir(exist_ok=True)
            self._file = (folder / f"{uuid.uuid4().hex}.txt").open("w", buffering=1, encoding="ascii")
        self._file.write(self._lines[key])

    def close(self) -> None:
        if self._file:
            self._file.close()
        self._file = None

    def keep_only(self, keys: list[str]) -> None:
        """After a finished run: one file, with nothing from other photos or settings."""
        folder = self._out.path / FOLDER
        write_text(folder / "all.txt", "".join(self._lines[key] for key in keys))
        for path in set(folder.glob("*.txt")) - {folder / "all.txt"}:
            path.unlink()
