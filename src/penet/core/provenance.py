"""What made a result: penet's version, the checkpoints and the settings. Of a path, only the last name is kept."""

import hashlib
import json
import os
import re
from collections.abc import Collection, Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from penet.core.files import write_json
from penet.core.settings import flattened

FORMAT_VERSION = 1
FILE = "provenance.json"
Provenance = dict[str, Any]
_CHECKPOINTS = ("fpen", "cpen")
_LEFT_OUT = ("out", "logger", "url")  # they do not change a result, and may be private
_PATH = re.compile(r"[^,:=\[\]]*[/\\][^,\]]*")  # in a setting that lists files, as in `visdrone:/data/a,coco:b/c`


def provenance(
    command: str, settings: BaseModel, detections: Provenance | None = None, unused: Collection[str] = ()
) -> Provenance:
    """The same inputs give the same record. `detections` is the record of those that the command read.

    `unused` are the settings that had no part in this run.
    """
    values = {key: value for key, value in settings.model_dump().items() if key not in unused}
    checkpoints = {key: _fingerprint(values[key]) for key in _CHECKPOINTS if isinstance(values.get(key), Path)}
    record = {
        "version": FORMAT_VERSION,
        "penet": version("penet"),
        "command": command,
        "checkpoints": checkpoints or (detections or {}).get("checkpoints", {}),
        "settings": _plain(values),
    }
    return record | ({"detections": detections} if detections else {})


def write_provenance(folder: Path, record: Provenance) -> None:
    """For the files of a folder that have no place for it, such as CSV files."""
    write_json(folder / FILE, record, indent=2)


def as_texts(record: Provenance) -> dict[str, str]:
    """One line of text for each part, to show on a page or to store as a layer's metadata."""
    lines = {"made_by": f"penet {record.get('penet', '')} {record.get('command', '')}"}
    for name, file in record.get("checkpoints", {}).items():
        lines[name] = f"{file['name']} (SHA-256 {file['sha256'][:12]})"
    lines["settings"] = _words(record.get("settings", {}))
    if earlier := record.get("detections"):
        own = as_texts(earlier)
        lines |= {"detections_made_by": own["made_by"], "detections_settings": own["settings"]}
    return lines


def _words(settings: Mapping[str, Any]) -> str:
    given = {key: value for key, value in flattened(settings).items() if value not in (None, [])}
    return " ".join(f"{key}={_word(value)}" for key, value in given.items())


def _word(value: Any) -> str:
    if isinstance(value, list):
        return ",".join(map(_word, value))
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _fingerprint(path: Path) -> dict[str, str]:
    with path.open("rb") as file:
        return {"name": _plain(path), "sha256": hashlib.file_digest(file, "sha256").hexdigest()}


def _last_name(match: re.Match[str]) -> str:
    """Other text may have a slash too, such as a class's name. It starts with no folder that exists."""
    path = Path(os.path.expanduser(match[0].strip()))  # noqa: PTH111
    return str(_plain(path)) if path.is_absolute() or os.path.isdir(path.parts[0]) else match[0]  # noqa: PTH112


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items() if key not in _LEFT_OUT}
    if isinstance(value, set | frozenset):
        return sorted(map(_plain, value))
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, str):
        return _PATH.sub(_last_name, value)
    if isinstance(value, Path):
        return "~" if value == Path.home() else value.name or "."
    return value if value is None or isinstance(value, str | int | float) else str(value)
