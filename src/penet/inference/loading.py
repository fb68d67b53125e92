"""From a file to a network that runs: on torch for a GPU, or on OpenVINO, exported once into the cache."""

import ctypes
import sys
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from penet.core import cache
from penet.core.errors import UserError, require_path
from penet.detection.network import Network
from penet.detection.recipe import NetworkName
from penet.inference import bundle
from penet.inference.bundle import Model
from penet.inference.openvino_runtime import has_vnni, on_openvino
from penet.inference.settings import Precision, Runtime


def load(path: Path, expected: NetworkName, runtime: Runtime, precision: Precision, many: bool) -> Network:
    """The network in a checkpoint or a bundle."""
    require_path(path, expected)
    on_cpu = bundle.is_bundle(path) or runtime == "openvino" or (runtime == "auto" and not _has_gpu())
    if on_cpu and (model := exported(path, expected)):
        return on_openvino(model, "half" if precision == "int8" and not has_vnni() else precision, many)

    from penet.inference.torch_runtime import on_torch
    from penet.models.checkpoint import load_network

    network, header = load_network(path, expected)
    return replace(on_torch(network, precision, header.get("threshold")), thresholds=header["thresholds"])


def _has_gpu() -> bool:
    """Importing torch takes seconds, so first ask whether there is a driver."""
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return False
    import torch

    return torch.cuda.is_available()


def exported(path: Path, expected: NetworkName) -> Model | None:
    """None if the checkpoint's backbone cannot be exported."""
    if bundle.is_bundle(path):
        if expected not in (models := bundle.read(path)):
            raise UserError(f"The bundle {path} holds no {expected.upper()}. Export it again with {expected}=.")
        return models[expected]
    if entry := cache.lookup(cache.key("model", path, expected)):
        with suppress(UserError):  # a damaged entry is made again
            return bundle.read(entry)[expected]
    return remember_model(path, expected)


def remember_model(path: Path, expected: NetworkName, known: Model | None = None) -> Model | None:
    """`known` is this checkpoint's network, if it has been exported already."""
    from penet.inference.export import to_model
    from penet.models.checkpoint import load_network

    key = cache.key("model", path, expected)
    network, header = load_network(path, expected)
    if model := known or to_model(network, header.get("ranges")):
        model = replace(model, int8=model.int8 if "ranges" in header else None)
        model = replace(model, threshold=header.get("threshold"), thresholds=header["thresholds"])
        with cache.writing() as scratch:
            bundle.write(scratch / key, [model])
    return model
