"""Any timm model as a source of feature maps."""

import logging
from functools import lru_cache
from itertools import pairwise
from pathlib import Path
from typing import Any

import timm
import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torch import Tensor, nn

from penet.core.errors import UserError, cause_of

# Transformers are built for one input size unless told otherwise, and each family has its own word for it.
_ANY_SIZE: tuple[dict[str, Any], ...] = ({}, {"dynamic_img_size": True}, {"strict_img_size": False})
_FILE = "model.safetensors"
# Weights for a timm model that are part of another model on the Hugging Face hub: the timm model, its repository,
# and what the weights' names start with there.
_BORROWED = {
    "resnet50.detr_coco": ("resnet50.tv_in1k", "facebook/detr-resnet-50", "model.backbone.conv_encoder.model.")
}
# Published weights that are so large, at an RMS of 0.25, that a short run hardly moves them: the RMS that they get.
_SHRUNK = {"resnet18.a1_in1k": 0.08}


class Backbone(nn.Module):
    """Takes RGB in 0..255. Returns one map for each stride from `finest` to `depth` that the model has."""

    def __init__(self, name: str, finest: int, depth: int, weights: bool | Path = False) -> None:
        super().__init__()
        if not timm.is_model(name) or ":" in name:
            raise UserError(f"recipe.backbone={name} is not a timm model. timm.list_models() names them.")
        options, strides = _probe(_BORROWED[name][0] if name in _BORROWED else name)
        levels = {stride: index for index, stride in enumerate(strides) if finest <= stride <= max(depth, finest)}
        indices = sorted(levels.values()) or [strides.index(min(strides, key=lambda stride: abs(stride - depth)))]
        self.model: Any = _create(name, weights, out_indices=indices, **options)
        if weights and name in _SHRUNK:
            shrink(self.model, _SHRUNK[name])
        self.channels: list[int] = self.model.feature_info.channels()
        self.coarsest = max(self.model.feature_info.reduction())
        config = self.model.pretrained_cfg
        self.mean = nn.Buffer(255 * torch.tensor(config["mean"]).view(1, 3, 1, 1))
        self.std = nn.Buffer(255 * torch.tensor(config["std"]).view(1, 3, 1, 1))

    def freeze(self, first_stage: bool) -> None:
        """The first layers' edge and texture filters suit any photo, and their gradients are the dearest."""
        layers = [layer for layer in self.model.modules() if isinstance(layer, nn.Conv2d | nn.BatchNorm2d)]
        for layer in layers[:1] + [layer for layer in layers[1:2] if isinstance(layer, nn.BatchNorm2d)]:
            layer.requires_grad_(False)
        ends = [level["module"] for level in self.model.feature_info.info if level["reduction"] <= 4]
        if first_stage and ends:
            # timm flattens some models, and then writes _ for the dots in a name.
            names = [name.replace(".", "_") + "_" for name, _ in self.model.named_parameters()]
            inside = [index for index, name in enumerate(names) if name.startswith(ends[-1].replace(".", "_") + "_")]
            for parameter in list(self.model.parameters())[: max(inside, default=-1) + 1]:
                parameter.requires_grad_(False)

    def forward(self, images: Tensor) -> list[Tensor]:
        maps: list[Tensor] = self.model((images - self.mean).div_(self.std))
        channels_last = getattr(self.model, "output_fmt", None) == "NHWC"
        return [level.permute(0, 3, 1, 2) for level in maps] if channels_last else maps


@torch.no_grad()
def shrink(model: nn.Module, rms: float) -> None:
    """Scale down each convolution that a batch norm follows, and that one's statistics, so that no output changes."""
    leaves = [layer for layer in model.modules() if not list(layer.children())]
    for layer, norm in pairwise(leaves):
        if isinstance(layer, nn.Conv2d) and layer.bias is None and isinstance(norm, nn.BatchNorm2d):
            assert norm.running_mean is not None and norm.running_var is not None
            factor = (rms / layer.weight.square().mean().sqrt()).clamp(max=1)
            layer.weight.mul_(factor)
            norm.running_mean.mul_(factor)
            norm.running_var.mul_(factor**2)


@lru_cache
def _probe(name: str) -> tuple[dict[str, Any], list[int]]:
    """The options under which the model takes any input size, and the strides of its feature maps."""
    for options in _ANY_SIZE:
        try:
            with torch.no_grad(), torch.random.fork_rng([]):  # a seed's weights must not depend on this cache
                model: Any = timm.create_model(name, features_only=True, **options).eval()
                model(torch.zeros(1, 3, 64, 128))
        except AssertionError, RuntimeError, TypeError, ValueError:
            continue
        return options, [level["reduction"] for level in model.feature_info.info]
    raise UserError(f"recipe.backbone={name} gives no feature maps for images of varying size. Choose another.")


def _create(name: str, weights: bool | Path, **options: Any) -> Any:
    logging.getLogger("timm").setLevel(logging.ERROR)  # it warns that the classifier's weights go unused
    model, repository, prefix = _BORROWED.get(name, (name, f"timm/{name}", None))
    try:
        if prefix and weights:
            found = load_file(weights if isinstance(weights, Path) else hf_hub_download(repository, _FILE))
            own = {key.removeprefix(prefix): tensor for key, tensor in found.items() if key.startswith(prefix)}
            network = timm.create_model(model, features_only=True, **options)
            network.load_state_dict({key: own[key] for key in network.state_dict() if "num_batches" not in key})
            return network
        if isinstance(weights, Path):
            options["pretrained_cfg_overlay"] = {"file": str(weights)}
        return timm.create_model(model, pretrained=bool(weights), features_only=True, **options)
    except Exception as error:  # the hub client and the file loaders share no base class
        if not weights:
            raise
        raise UserError(
            f"The weights of recipe.backbone={name} could not be loaded: {cause_of(error)}. "
            f"Download {_FILE} from huggingface.co/{repository} and pass recipe.weights=FILE."
        ) from error
