"""The learning rate, fitted into whatever limits the Trainer has: steps, epochs or time."""

import math
from typing import Any

from lightning import Trainer
from lightning.pytorch.callbacks import Timer
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler

from penet.detection.recipe import OptimizerRecipe


def rate_factor(progress: float, recipe: OptimizerRecipe) -> float:
    """A linear rise; then a linear fall almost to zero, or the paper's steps at epochs 90 and 120 of 200."""
    rising = progress / recipe.warmup if recipe.warmup else 1
    if recipe.schedule == "steps":
        return min(max(0.01, rising), 0.1 ** ((progress >= 90 / 200) + (progress >= 120 / 200)))
    return max(0.01, min(rising, (1 - progress) / (1 - recipe.warmup)))


class Schedule(LRScheduler):
    """Follows the limit that is nearest, and ends the run there with a validation, which `max_steps` alone skips.

    It has no state of its own, so a resumed run follows its new limits from its first step.
    """

    def __init__(self, optimizer: Optimizer, recipe: OptimizerRecipe) -> None:
        self.recipe = recipe
        self.progress = 0.0  # from 0 to 1
        self.seconds = 0.0  # of training, by the first rank's clock; 0 if the Trainer has no Timer
        self._trainer: Trainer | None = None
        self._steps = math.inf
        self._timer: Timer | None = None
        self._duration = math.inf
        super().__init__(optimizer)

    def follow(self, trainer: Trainer) -> None:
        """At the start of training, when the loader's length and a resumed run's place are known."""
        self._trainer = trainer
        self._timer = next((c for c in trainer.callbacks if isinstance(c, Timer)), None)  # type: ignore[attr-defined]
        if self._timer and (remaining := self._timer.time_remaining()) is not None:
            self._duration = remaining + self._timer.time_elapsed()
        self._steps = trainer.estimated_stepping_batches
        if not 0 < self._steps < math.inf and self._duration == math.inf:
            self._steps = self.recipe.epochs * trainer.num_training_batches / trainer.accumulate_grad_batches
        self._update()

    def step(self, epoch: int | None = None) -> None:
        self._update()
        if self._trainer and self.progress >= 1:
            self._trainer.should_stop = True

    def _update(self) -> None:
        if self._trainer:
            self.seconds = self._trainer.strategy.broadcast(self._timer.time_elapsed()) if self._timer else 0
            self.progress = max(self._trainer.global_step / self._steps, self.seconds / self._duration)
        self._last_lr = self.get_lr()
        for group, rate in zip(self.optimizer.param_groups, self._last_lr, strict=False):  # callbacks may add groups
            group["lr"] = rate

    def get_lr(self) -> list[Any]:
        return [peak * rate_factor(self.progress, self.recipe) for peak in self.base_lrs]

    def state_dict(self) -> dict[str, Any]:
        return {}
