"""Fitting the learning-rate schedule and validation into a number of minutes or steps."""

import sys
import time
from typing import Any

from lightning import Callback, LightningModule, Trainer

from penet.detection.recipe import Recipe

NEVER = sys.maxsize  # as a validation interval
CHECKS = (0.2, 0.4, 0.6, 0.8)  # how far into the run it may validate, besides at the end
VALIDATION_SHARE = 0.04  # the most of the run's time that those checks may take


def rate_factor(progress: float, recipe: Recipe) -> float:
    """A linear rise; then a linear fall almost to zero, or the paper's steps at epochs 90 and 120 of 200."""
    rising = progress / recipe.warmup if recipe.warmup else 1
    if recipe.schedule == "steps":
        return min(max(0.01, rising), 0.1 ** ((progress >= 90 / 200) + (progress >= 120 / 200)))
    return max(0.01, min(rising, (1 - progress) / (1 - recipe.warmup)))


class Budget(Callback):
    """Sets the learning rate from the share of the budget spent, says when to validate, and stops the run.

    With both limits, the one that is nearer counts. Every rank follows rank 0's clock.
    """

    def __init__(self, recipe: Recipe, minutes: float | None, steps: int | None, crops: int, val_crops: float) -> None:
        self.recipe, self.minutes, self.steps = recipe, minutes, steps
        self.crops = crops  # in a step, on all ranks
        self.val_crops = val_crops  # a validation's cost, in training crops
        self.seconds = self.progress = 0.0
        self._start = self._validated = 0.0

    def state_dict(self) -> dict[str, Any]:
        return {"seconds": self.seconds}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.seconds = state_dict["seconds"]

    def share_spent(self, seconds: float, step: int) -> float:
        return max(seconds / (60 * self.minutes) if self.minutes else 0, step / self.steps if self.steps else 0)

    def on_train_start(self, trainer: Trainer, module: LightningModule) -> None:
        self._start = time.monotonic() - self.seconds
        self.progress = self.share_spent(self.seconds, trainer.global_step)
        self._validated = trainer.global_step

    def on_train_batch_start(self, trainer: Trainer, module: LightningModule, *_: Any) -> None:
        rate = self.recipe.learning_rate * rate_factor(self.progress, self.recipe)
        for group in trainer.optimizers[0].param_groups:
            group["lr"] = rate
        module.log("train/learning_rate", rate)

    def on_train_batch_end(self, trainer: Trainer, module: LightningModule, *_: Any) -> None:
        self.seconds = trainer.strategy.broadcast(time.monotonic() - self._start)
        before, self.progress = self.progress, self.share_spent(self.seconds, trainer.global_step)
        module.log("train/crops_per_second", trainer.global_step * self.crops / self.seconds)
        affordable = self.val_crops <= VALIDATION_SHARE * (trainer.global_step - self._validated) * self.crops
        due = affordable and any(before < check <= self.progress for check in CHECKS)
        if due:
            self._validated = trainer.global_step
        trainer.val_check_batch = 1 if due else NEVER
        trainer.should_stop = self.progress >= 1  # Lightning validates once more before it stops
