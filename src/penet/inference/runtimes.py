"""Running a network: torch on a GPU, OpenVINO on a CPU. A checkpoint is exported once, into the cache."""

import ctypes
import queue
import sys
import threading
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from penet.core import cache
from penet.core.arrays import Floats, Ints, Pixels
from penet.core.errors import UserError, require_path
from penet.core.parallel import cores
from penet.detection.network import Network, logit
from penet.detection.recipe import NetworkName
from penet.inference import bundle
from penet.inference.bundle import Model
from penet.inference.settings import Precision, Runtime

MOST_STREAMS = 4  # images that are worked on at once; each takes up to 0.5 GB
# OpenVINO's Python binding deadlocks if two threads convert their first arrays at once.
_BINDING = threading.Lock()


def streams() -> int:
    return min(cores(), MOST_STREAMS)


def load(
    path: Path, expected: NetworkName, runtime: Runtime, precision: Precision, many: bool
) -> tuple[Network, float | None]:
    """The network in a checkpoint or bundle, and the score that suited it best in validation."""
    require_path(path, expected)
    on_cpu = bundle.is_bundle(path) or runtime == "openvino" or (runtime == "auto" and not _has_gpu())
    if on_cpu and (model := exported(path, expected)):
        precision = "half" if precision == "int8" and not has_vnni() else precision
        return on_openvino(model, precision, many), model.threshold

    from penet.models.checkpoint import load_network
    from penet.models.hardware import best_device, fast_dtype, keep_freed_memory, limit_threads

    keep_freed_memory()
    limit_threads()
    network, header = load_network(path, expected)
    dtype = None if precision == "full" else fast_dtype(best_device())
    return network.fold().to(best_device()).runnable(dtype), header.get("threshold")


def has_vnni() -> bool:
    """Without these instructions, sums of int8 products can overflow."""
    return sys.platform == "linux" and "vnni" in Path("/proc/cpuinfo").read_text()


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

    key, (network, header) = cache.key("model", path, expected), load_network(path, expected)
    if model := known or to_model(network, header.get("ranges")):
        model = replace(model, int8=model.int8 if "ranges" in header else None, threshold=header.get("threshold"))
        with cache.writing() as scratch:
            bundle.write(scratch / key, [model])
    return model


def on_openvino(model: Model, precision: Precision, many: bool = False) -> Network:
    """With `many`, several threads may call it at once, each on its share of the cores."""
    core, small = _core(), model.int8 if precision == "int8" else None
    settings: dict[str, Any] = {
        "NUM_STREAMS": streams() if many else 1,
        "INFERENCE_NUM_THREADS": cores(),
        "ENABLE_CPU_PINNING": False,
    }
    if small or precision == "full":  # otherwise it takes bfloat16 where the CPU has it
        settings["INFERENCE_PRECISION_HINT"] = "f32"
    compiled = core.compile_model(core.read_model(small or model.onnx), "CPU", settings)
    idle = queue.LifoQueue[Any]()
    for _ in range(settings["NUM_STREAMS"]):
        idle.put(compiled.create_infer_request())

    def graph(images: Pixels, min_score: float) -> tuple[Ints, Floats, Floats]:
        request = idle.get()
        try:
            with _BINDING:
                inputs = [images, np.array(logit(min_score), np.float32)]
                request.start_async(inputs, share_inputs=images.flags.writeable)
            request.wait()
            with _BINDING:
                where, boxes, scores = (tensor.data.copy() for tensor in request.output_tensors)
        finally:
            idle.put(request)
        return where, boxes, scores

    return Network(model.spec, graph, model.multiple)


@lru_cache
def _core() -> Any:
    """Only one: each swaps the process's signal stack, and two that end out of order leave a freed one in place."""
    # Importing OpenVINO would send usage statistics. With that package out of reach, it uses a silent stand-in.
    sys.modules.setdefault("openvino_telemetry", None)  # type: ignore[arg-type]
    import openvino

    return openvino.Core()
