"""Running an exported network on a CPU, through OpenVINO."""

import queue
import sys
import threading
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from penet.core.arrays import Floats, Ints, Pixels
from penet.core.parallel import cores
from penet.detection.network import Network, logit
from penet.inference.bundle import Model
from penet.inference.settings import Precision

MOST_STREAMS = 4  # images that are worked on at once; each takes up to 0.5 GB
# OpenVINO's Python binding deadlocks if two threads convert their first arrays at once.
_BINDING = threading.Lock()


def streams() -> int:
    return min(cores(), MOST_STREAMS)


def has_vnni() -> bool:
    """Without these instructions, sums of int8 products can overflow."""
    return sys.platform == "linux" and "vnni" in Path("/proc/cpuinfo").read_text()


def on_openvino(model: Model, precision: Precision, many: bool = False) -> Network:
    """With `many`, several threads may call it at once, each on its share of the cores."""
    core = _core()
    small = model.int8 if precision == "int8" else None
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
                # Always shared: a copy would go into the last shared array, which may be smaller.
                inputs = [np.require(images, requirements=["C", "W"]), np.array(logit(min_score), np.float32)]
                request.start_async(inputs, share_inputs=True)
            request.wait()
            with _BINDING:
                where, boxes, scores = (tensor.data.copy() for tensor in request.output_tensors)
        finally:
            idle.put(request)
        return where, boxes, scores

    return Network(model.spec, graph, model.multiple, model.threshold, streams(), model.thresholds)


@lru_cache
def _core() -> Any:
    """Only one: each swaps the process's signal stack, and two that end out of order leave a freed one in place."""
    # Importing OpenVINO would send usage statistics. With that package out of reach, it uses a silent stand-in.
    sys.modules.setdefault("openvino_telemetry", None)  # type: ignore[arg-type]
    import openvino

    return openvino.Core()
