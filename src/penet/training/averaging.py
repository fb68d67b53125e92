"""The moving average of the weights, which is what gets validated and saved."""

from collections.abc import Sequence
from functools import partial

import torch
from lightning.pytorch.callbacks import WeightAveraging
from torch import Tensor
from torch.optim.swa_utils import get_ema_multi_avg_fn


def weight_averaging(decay: float, device: torch.device) -> WeightAveraging:
    # Left to itself, the callback would keep the average on the CPU, where the module still is at set-up.
    return WeightAveraging(device, multi_avg_fn=partial(_update, decay))


def _update(decay: float, averaged: Sequence[Tensor], current: Sequence[Tensor], count: Tensor) -> None:
    """The average reaches back a tenth of the run at most, so a short run is not held at its first weights."""
    get_ema_multi_avg_fn(min(decay, (1 + int(count)) / (10 + int(count))))(averaged, current, count)
