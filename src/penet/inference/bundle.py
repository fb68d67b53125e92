"""Exported networks, and the zip file that holds them. Reading one needs no torch."""

import json
import zipfile
import zlib
from dataclasses import dataclass, field
from pathlib import Path

from penet.core.errors import UserError, reading
from penet.core.files import atomic
from penet.core.provenance import Provenance
from penet.detection.spec import Spec

FORMAT_VERSION = 3
MANIFEST = "penet.json"
LARGEST = 4 << 30  # bytes, unpacked


@dataclass(frozen=True, eq=False)
class Model:
    spec: Spec
    multiple: int  # of which its input's sides must be
    onnx: bytes
    int8: bytes | None = None  # the same graph, quantised
    threshold: float | None = None  # the score that gave the best F1 in validation
    thresholds: dict[str, float] = field(default_factory=dict)  # by class: those that counted right there


def write(path: Path, models: list[Model], record: Provenance | None = None) -> None:
    networks = {
        model.spec.network: {
            "spec": model.spec.to_plain(),
            "multiple": model.multiple,
            "threshold": model.threshold,
            "thresholds": model.thresholds,
        }
        for model in models
    }
    manifest = {"version": FORMAT_VERSION, "provenance": record, "networks": networks}
    with atomic(path) as scratch, zipfile.ZipFile(scratch, "w") as archive:
        archive.writestr(MANIFEST, json.dumps(manifest, indent=2))
        for model in models:
            archive.writestr(f"{model.spec.network}.onnx", model.onnx)
            if model.int8:
                archive.writestr(f"{model.spec.network}.int8.onnx", model.int8)


def is_bundle(path: Path) -> bool:
    """A checkpoint is a zip file too."""
    return path.suffix == ".penet" or (zipfile.is_zipfile(path) and zipfile.Path(path, MANIFEST).exists())


def read(path: Path) -> dict[str, Model]:
    """By network."""
    errors = zipfile.BadZipFile, zlib.error, KeyError, TypeError
    with reading(path, "a bundle that `penet export` wrote", *errors), zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > LARGEST:
            raise ValueError(f"it unpacks to more than {LARGEST >> 30} GB")
        manifest = json.loads(archive.read(MANIFEST))
        if manifest["version"] > FORMAT_VERSION:
            raise UserError(f"{path} has format version {manifest['version']}, from a newer penet. Upgrade penet.")
        return {
            name: Model(
                spec=Spec.from_plain(entry["spec"]),
                multiple=entry["multiple"],
                onnx=archive.read(f"{name}.onnx"),
                int8=archive.read(f"{name}.int8.onnx") if f"{name}.int8.onnx" in archive.namelist() else None,
                threshold=entry["threshold"],
                thresholds=entry.get("thresholds", {}),
            )
            for name, entry in manifest["networks"].items()
        }
