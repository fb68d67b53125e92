"""Checkpoint files: Lightning's dictionary, plus a versioned description of the network under "penet"."""

import pickle
from pathlib import Path
from typing import Any

import torch

from penet.core.errors import UserError, reading
from penet.detection.recipe import NetworkName
from penet.detection.spec import Spec
from penet.models.network import CentreNetwork

FORMAT_VERSION = 1


def header(spec: Spec) -> dict[str, Any]:
    return {"penet": {"version": FORMAT_VERSION, "spec": spec.to_plain()}}


def read(path: Path) -> dict[str, Any]:
    """Tensors and plain values only: a checkpoint never runs code."""
    with reading(path, "a checkpoint that `penet train` wrote"):
        try:
            content = torch.load(path, map_location="cpu", weights_only=True)
        except (pickle.UnpicklingError, RuntimeError, EOFError, LookupError):
            raise ValueError("it is damaged, or holds more than weights") from None
    if not isinstance(content, dict) or "penet" not in content:
        raise UserError(f"{path} is not a penet checkpoint. Give the best.ckpt that `penet train` wrote.")
    if content["penet"]["version"] > FORMAT_VERSION:
        raise UserError(f"{path} has format version {content['penet']['version']}, from a newer penet. Upgrade penet.")
    return content


def load_network(path: Path, expected: NetworkName) -> tuple[CentreNetwork, Spec]:
    """The network, ready to predict. Nothing is downloaded."""
    content = read(path)
    with reading(path, "a checkpoint", KeyError, TypeError, RuntimeError):
        spec = Spec.from_plain(content["penet"]["spec"])
        if spec.network != expected:
            raise UserError(f"{expected}={path} is a checkpoint of {spec.network.upper()}. Pass it as {spec.network}=.")
        network = CentreNetwork(spec)
        network.load_state_dict({key.removeprefix("network."): value for key, value in content["state_dict"].items()})
    return network.eval(), spec
