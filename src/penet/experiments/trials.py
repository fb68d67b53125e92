"""Running a penet command as a process of its own, which Lightning can start again for its other ranks."""

import json
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from penet.core.errors import UserError

PENET = (sys.executable, "-m", "penet")


def run_trial(words: Sequence[str], folder: Path) -> dict[str, Any]:
    """Its metrics. What it prints goes into a log beside `folder`."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    with (log := folder.with_name(f"{folder.name}.log")).open("wb") as file:
        status = subprocess.run([*PENET, *words, f"out={folder}"], stdout=file, stderr=file, check=False).returncode
    if status:
        last = (log.read_text(errors="replace").strip().splitlines() or [f"status {status}"])[-1]
        raise UserError(f"{last.removeprefix('penet: error: ')} (see {log})")
    return dict(json.loads((folder / "metrics.json").read_bytes()))
