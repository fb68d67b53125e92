"""Checkpoint files: Lightning's dictionary, plus a versioned description of the network under "penet"."""

import pickle
import zipfile
from importlib import metadata
from pathlib import Path
from typing import Any

import torch

from penet.core.errors import UserError, reading
from penet.core.files import atomic
from penet.detection.recipe import NetworkName, Recipe
from penet.detection.spec import Spec
from penet.models import migrations
from penet.models.network import CenterNetwork

FORMAT_VERSION = 4
_OUTPUT = ("head.output.weight", "head.output.bias")


def header(
    network: CenterNetwork, recipe: Recipe, threshold: float | None, thresholds: dict[str, float]
) -> dict[str, Any]:
    return {
        "version": FORMAT_VERSION,
        "spec": network.spec.to_plain(),
        "head": type(network.head).__name__,
        "recipe": recipe.model_dump(mode="json"),
        "threshold": threshold,
        "thresholds": thresholds,
        "release": metadata.version("penet"),
    }


def write(path: Path, content: dict[str, Any]) -> None:
    with atomic(path) as scratch, scratch.open("wb") as file:
        try:
            torch.save(content, file)
        except RuntimeError as error:  # how torch reports a full disk
            raise OSError(f"{path} could not be written: {error.__context__ or error}") from error


def read(path: Path) -> dict[str, Any]:
    """Tensors and plain values only: a checkpoint never runs code. An older version is migrated."""
    with reading(path, "a checkpoint that `penet train` wrote"):
        try:
            with zipfile.ZipFile(path) as archive:  # torch does not look at the checksums
                if archive.testzip():
                    raise zipfile.BadZipFile
            content = torch.load(path, map_location="cpu", weights_only=True)
        except pickle.UnpicklingError, zipfile.BadZipFile, RuntimeError, EOFError, LookupError:
            raise ValueError("it is damaged, or holds more than weights") from None
    migrate(content, str(path))
    return dict(content)


def migrate(content: Any, name: str) -> None:
    """Bring a checkpoint's dictionary to the current version, in place."""
    if not isinstance(content, dict) or "penet" not in content:
        raise UserError(f"{name} is not a penet checkpoint. Give the best.ckpt that `penet train` wrote.")
    if (version := content["penet"]["version"]) > FORMAT_VERSION:
        raise UserError(f"{name} has format version {version}, from a newer penet. Upgrade penet.")
    for step in migrations.STEPS[version - 1 :]:
        step(content)
    content["penet"]["version"] = FORMAT_VERSION


def spec_of(content: dict[str, Any], path: Path, expected: NetworkName, setting: str) -> Spec:
    with reading(path, "a checkpoint", KeyError, TypeError):
        spec = Spec.from_plain(content["penet"]["spec"])
    spec.require(expected, f"{setting}={path}")
    return spec


def recipe_of(content: dict[str, Any], spec: Spec) -> Recipe:
    """A best.ckpt before version 3 has none. Its network then goes with the preset that has its losses."""
    shape = {"backbone": spec.backbone, "depth": spec.depth, "width": spec.width, "hierarchy": spec.hierarchy}
    return Recipe.preset("fast" if spec.voting else "paper", **content["penet"].get("recipe", shape))


def weights_of(content: dict[str, Any], part: str = "network.") -> dict[str, torch.Tensor]:
    return {key.removeprefix(part): value for key, value in content["state_dict"].items() if key.startswith(part)}


def restore(network: CenterNetwork, content: dict[str, Any], path: Path) -> None:
    _require_head(network, content, path)
    with reading(path, "a checkpoint", KeyError, TypeError, RuntimeError):
        network.load_state_dict(weights_of(content))


def _require_head(network: CenterNetwork, content: dict[str, Any], path: Path) -> None:
    if (head := content["penet"]["head"]) != type(network.head).__name__:
        raise UserError(
            f"{path} was trained with the head {head}. Open it with load_from_checkpoint(path, head={head}), and "
            "predict with Detector.from_modules."
        )


def load_network(path: Path, expected: NetworkName) -> tuple[CenterNetwork, dict[str, Any]]:
    """The network, ready to predict, and the checkpoint's header. Nothing is downloaded."""
    content = read(path)
    network = CenterNetwork(spec_of(content, path, expected, expected))
    restore(network, content, path)
    return network.eval(), content["penet"]


def transfer(network: CenterNetwork, content: dict[str, Any], path: Path) -> None:
    """Start `network` from a checkpoint's weights. The heat map of a class or parent that it lacks starts afresh."""
    _require_head(network, content, path)
    known = {name: row for row, name in enumerate(Spec.from_plain(content["penet"]["spec"]).map_names)}
    rows = {row: known[name] for row, name in enumerate(network.spec.map_names) if name in known}
    rows |= {row: row for row in range(-4, 0)}  # the box
    own = network.state_dict()
    weights = weights_of(content)
    for name in _OUTPUT:
        own[name][list(rows)] = weights[name][list(rows.values())]
    network.load_state_dict(weights | {name: own[name] for name in _OUTPUT})
