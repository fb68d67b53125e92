"""From a torch network to ONNX, with batch norm folded and peak decoding inside the graph."""

import io
import warnings
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from penet.core.boxes import iou
from penet.inference.bundle import Model
from penet.inference.openvino_runtime import on_openvino
from penet.inference.quantization import quantized
from penet.models.network import CenterNetwork

CLIPPED = 5e-6  # the share of a convolution's inputs that may lie beyond its int8 range
# ResNet-50 has rare inputs of up to 75 times the usual ones, which would be left with a few of the 256 levels.
UNUSUAL = 1e-3
MOST_HEADROOM = 4  # a range reaches at most so many times as far as all but this share of the inputs


class _Peaks(nn.Module):
    def __init__(self, network: CenterNetwork) -> None:
        super().__init__()
        self.network = network

    def forward(self, images: Tensor, least_logit: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        return self.network.peaks(images, least_logit)


def to_model(network: CenterNetwork, ranges: list[list[float]] | None) -> Model | None:
    """None for a backbone that cannot be traced for every input size, as many transformers cannot."""
    content = io.BytesIO()
    side = 2 * max(network.multiple, 32)
    example = torch.zeros(1, side, side, 3, dtype=torch.uint8), torch.tensor(-20.0)
    axes = {"images": {0: "batch", 1: "height", 2: "width"}} | {
        name: {0: "peaks"} for name in ("where", "boxes", "scores")
    }
    try:
        # The tracing exporter takes a second, where the newer one takes ten.
        with warnings.catch_warnings(action="ignore"), torch.no_grad():
            names = {"input_names": ["images", "least_logit"], "output_names": ["where", "boxes", "scores"]}
            torch.onnx.export(_Peaks(network).eval(), example, content, dynamo=False, dynamic_axes=axes, **names)  # type: ignore[arg-type]
        model = Model(network.spec, network.multiple, content.getvalue())
        if not _agree(network, model):
            return None
    except RuntimeError:
        return None
    return replace(model, int8=quantized(model.onnx, ranges)) if ranges else model


def _agree(network: CenterNetwork, model: Model) -> bool:
    """On a batch of another size than was traced."""
    images = np.random.default_rng(0).integers(
        256, size=(2, 5 * network.multiple, 7 * network.multiple, 3), dtype=np.uint8
    )
    own, theirs = (run.find(images, 0)[1] for run in (network.runnable(), on_openvino(model, "full")))
    best = own[:10]
    same = (iou(best.xyxy[:, None], theirs.xyxy) > 0.98) & (abs(best.confidence[:, None] - theirs.confidence) < 1e-3)
    return bool(2 * same.any(1).sum() >= len(best))  # flat heat has ties, which rounding breaks


def input_ranges(network: CenterNetwork, crops: Tensor) -> list[list[float]]:
    """The least and the greatest input of each convolution, but for outliers, in the order in which they run."""
    ranges = []

    def note(_: nn.Module, inputs: tuple[Tensor, ...]) -> None:
        values = inputs[0].permute(0, 2, 3, 1).flatten().numpy()
        sample = values[:: len(values) // 2_000_000 * 2 + 7]
        extreme, usual = np.quantile(sample, [[CLIPPED, 1 - CLIPPED], [UNUSUAL, 1 - UNUSUAL]])
        most = MOST_HEADROOM * np.abs(usual).max()
        ranges.append(extreme.clip(-most, most).tolist())

    hooks = [layer.register_forward_pre_hook(note) for layer in network.modules() if isinstance(layer, nn.Conv2d)]
    with torch.no_grad():
        network(crops)
    for hook in hooks:
        hook.remove()
    return ranges
