"""Checkpoint files: Lightning's dictionary, plus a versioned description of the network under "penet"."""

import math
import pickle
import zipfile
from pathlib import Path
from typing import Any

import torch

from penet.core.errors import UserError, reading
from penet.core.files import atomic
from penet.detection.recipe import NetworkName
from penet.detection.spec import Spec
from penet.models.network import CentreNetwork

FORMAT_VERSION = 2
# The settings that version 1 lacked, with the values that it stood for.
_VERSION_1_RECIPE = {"optimizer": "adamw", "freeze_stage": False, "cluster": None, "mrm": False}


def header(spec: Spec, threshold: float | None = None) -> dict[str, Any]:
    return {"version": FORMAT_VERSION, "spec": spec.to_plain(), "threshold": threshold}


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
    if not isinstance(content, dict) or "penet" not in content:
        raise UserError(f"{path} is not a penet checkpoint. Give the best.ckpt that `penet train` wrote.")
    if content["penet"]["version"] > FORMAT_VERSION:
        raise UserError(f"{path} has format version {content['penet']['version']}, from a newer penet. Upgrade penet.")
    if content["penet"]["version"] == 1:
        _migrate(content)
    return content


def _migrate(content: dict[str, Any]) -> None:
    scale = content["penet"]["spec"]["scale"]
    scale["crop"] = 32 * math.ceil(scale["chip"] / 48)
    if keeper := content.get("callbacks", {}).get("Keeper"):
        # Its run goes on as it began, whatever today's defaults are.
        keeper["identity"] |= {f"recipe.{name}": value for name, value in _VERSION_1_RECIPE.items()} | {"migrated": 1}


def spec_of(content: dict[str, Any], path: Path, expected: NetworkName, setting: str) -> Spec:
    with reading(path, "a checkpoint", KeyError, TypeError):
        spec = Spec.from_plain(content["penet"]["spec"])
    spec.require(expected, f"{setting}={path}")
    return spec


def weights_of(content: dict[str, Any]) -> dict[str, torch.Tensor]:
    return {key.removeprefix("network."): value for key, value in content["state_dict"].items()}


def load_network(path: Path, expected: NetworkName) -> tuple[CentreNetwork, dict[str, Any]]:
    """The network, ready to predict, and the checkpoint's header. Nothing is downloaded."""
    content = read(path)
    with reading(path, "a checkpoint", KeyError, TypeError, RuntimeError):
        network = CentreNetwork(spec_of(content, path, expected, expected))
        network.load_state_dict(weights_of(content))
    return network.eval(), content["penet"]


def transfer(weights: dict[str, torch.Tensor], earlier: Spec, network: CentreNetwork) -> None:
    """Start `network` from an earlier one's weights. The heat map of a class or parent that it lacks starts afresh."""
    own, known = network.state_dict(), {name: row for row, name in enumerate(earlier.map_names)}
    rows = [(row, known[name]) for row, name in enumerate(network.spec.map_names) if name in known]
    new, old = map(list, zip(*rows, *((row, row) for row in range(-4, 0)), strict=True))
    for name in ("head.weight", "head.bias"):
        own[name][new] = weights[name][old]
    network.load_state_dict(weights | {name: own[name] for name in ("head.weight", "head.bias")})
