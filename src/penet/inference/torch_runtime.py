"""Running a network on torch: on a GPU, or for one that cannot be exported."""

import threading
from contextlib import nullcontext

import torch
from torch import Tensor, nn

from penet.core.arrays import Floats, Ints, Pixels
from penet.core.parallel import workers
from penet.detection.network import Network, logit
from penet.inference.openvino_runtime import streams
from penet.inference.settings import Precision
from penet.models.graphs import Replayed
from penet.models.hardware import best_device, fast_dtype, keep_freed_memory, limit_threads
from penet.models.head import CenterHead, HeadOutput
from penet.models.network import CenterNetwork

MOST_GRAPHS = 16  # sizes of input; each graph keeps its own memory
_GPU = threading.Lock()  # no other thread may work there while a graph is recorded, or its outputs are read


def on_torch(network: CenterNetwork, precision: Precision, threshold: float | None) -> Network:
    """`network` is changed, and serves for nothing else afterwards."""
    keep_freed_memory()
    limit_threads()
    device = best_device()
    dtype = torch.float32 if precision == "full" else fast_dtype(device)
    network.eval().fold().to(device)
    for layer in network.modules():  # once, and not by autocast at every call
        if isinstance(layer, nn.Conv2d | nn.Linear):
            layer.to(dtype)
    on_gpu = device.type == "cuda"
    graphs: dict[tuple[int, ...], Replayed] = {}

    def forward(inputs: list[Tensor]) -> list[Tensor]:
        return list(network(*inputs))

    def graph(images: Pixels, min_score: float) -> tuple[Ints, Floats, Floats]:
        mixed = nullcontext() if dtype == torch.float32 else torch.autocast(device.type, dtype)
        with _GPU if on_gpu else nullcontext(), torch.no_grad(), mixed:
            if len(graphs) < MOST_GRAPHS and type(network.head) is CenterHead:
                graphs.setdefault(images.shape, Replayed(forward))
            output = HeadOutput(*graphs.get(images.shape, forward)([torch.tensor(images, device=device)]))
            peaks = network.head.peaks(output, torch.tensor(logit(min_score)))
            where, boxes, scores = (part.cpu().numpy() for part in peaks)
        return where, boxes, scores

    return Network(network.spec, graph, network.multiple, threshold, workers() if on_gpu else streams())
