"""The moving average of the weights, which is what gets validated and saved."""

from typing import Any

import torch
from lightning import Callback, LightningModule, Trainer
from torch import Tensor


class MovingAverage(Callback):
    """It stores what Lightning's `WeightAveraging` does, but takes one operation a step, and never waits for a GPU."""

    def __init__(self, decay: float) -> None:
        self.decay = decay
        self._count = 0  # of the steps in the average
        self._step = 0  # the latest of them
        self._restored: dict[str, Tensor] = {}
        self._names: list[str] = []
        self._own: list[Tensor] = []  # the module's tensors
        self._other: list[Tensor] = []  # their averages; or, while the module holds those, the weights in training
        self._swapped = False

    def on_load_checkpoint(self, trainer: Trainer, module: LightningModule, checkpoint: dict[str, Any]) -> None:
        if "current_model_state" in checkpoint:
            self._restored = checkpoint["state_dict"]
            self._count = int(checkpoint["averaging_state"]["n_averaged"])
            module.load_state_dict(checkpoint["current_model_state"])

    def on_fit_start(self, trainer: Trainer, module: LightningModule) -> None:
        """The module is on its own rank's device by now."""
        state = {name: tensor for name, tensor in module.state_dict().items() if tensor.is_floating_point()}
        self._names = list(state)
        self._own = list(state.values())
        self._other = [tensor.clone().copy_(self._restored.get(name, tensor)) for name, tensor in state.items()]
        self._restored = {}

    def on_train_start(self, trainer: Trainer, module: LightningModule) -> None:
        self._step = trainer.global_step

    def on_train_batch_end(self, trainer: Trainer, *_: Any) -> None:
        if trainer.global_step > self._step:
            # The average reaches back a tenth of the run at most, so a short run is not held at its first weights.
            decay = min(self.decay, (1 + self._count) / (10 + self._count)) if self._count else 0
            torch._foreach_lerp_(self._other, self._own, 1 - decay)
            self._count += 1
            self._step = trainer.global_step

    def on_validation_epoch_start(self, *_: Any) -> None:
        self._show(average=True)

    def on_validation_epoch_end(self, *_: Any) -> None:
        self._show(average=False)

    def on_train_end(self, *_: Any) -> None:
        self._show(average=True)

    def on_fit_end(self, *_: Any) -> None:
        self._show(average=True)  # also where a resumed run had no step left

    def amend(self, checkpoint: dict[str, Any]) -> None:
        """Make the average a checkpoint's weights. The module calls this: callbacks never see one of weights alone."""
        if not self._names:
            return
        own = checkpoint["state_dict"]
        other = own | dict(zip(self._names, self._other, strict=True))
        checkpoint["state_dict"] = own if self._swapped else other
        if "optimizer_states" in checkpoint:
            checkpoint["current_model_state"] = other if self._swapped else own
            checkpoint["averaging_state"] = {"n_averaged": torch.tensor(self._count)}

    def _show(self, average: bool) -> None:
        if self._names and average != self._swapped:
            kept = [tensor.clone() for tensor in self._own]
            torch._foreach_copy_(self._own, self._other)
            torch._foreach_copy_(self._other, kept)
            self._swapped = average
