"""Telling the user how training is going."""

from typing import Any

from lightning import Callback, LightningModule, Trainer

from penet.core.terminal import console
from penet.training.budget import Budget
from penet.training.keeper import Keeper

LINE_SECONDS = 15


class ProgressLines(Callback):
    """A line every few seconds, which reads as well in a cluster's log as in a terminal."""

    def __init__(self, budget: Budget, keeper: Keeper) -> None:
        self.budget, self.keeper = budget, keeper
        self._printed = 0.0
        self._losses: list[Any] = []

    def on_train_batch_end(self, trainer: Trainer, module: LightningModule, outputs: Any, *_: Any) -> None:
        if not trainer.is_global_zero:
            return
        self._losses.append(outputs["loss"].detach())
        seconds, progress = self.budget.seconds, min(self.budget.progress, 1)
        if seconds - self._printed >= LINE_SECONDS or trainer.should_stop:
            loss, left = float(sum(self._losses)) / len(self._losses), seconds / max(progress, 1e-9) - seconds
            console.print(f"{progress:5.0%}  step {trainer.global_step:<6} loss {loss:6.3f}  {left / 60:.1f} min left")
            self._printed, self._losses = seconds, []

    def on_validation_end(self, trainer: Trainer, module: LightningModule) -> None:
        if trainer.is_global_zero:
            console.print(f"       val: {self.keeper.protocol.headline(self.keeper.latest)}")
