"""Telling the user how training is going, and validating as often as the run can afford."""

import sys
from typing import Any

import torch
from lightning import Callback, Trainer

from penet.core.terminal import console
from penet.evaluation import coco, coverage, road

LINE_SECONDS = 15
NEVER = sys.maxsize  # as a validation interval
CHECKS = (0.2, 0.4, 0.6, 0.8)  # how far into the run it may validate, besides at the end
VALIDATION_SHARE = 0.04  # the most of the run's time that those checks may take


def headline(network: str, metrics: dict[str, Any]) -> str:
    return {"fpen": coco.headline, "cpen": coverage.headline, "road": road.headline}[network](metrics)


class ProgressLines(Callback):
    """A line every few seconds, which reads as well in a cluster's log as in a terminal."""

    def __init__(self, crops_a_step: int) -> None:
        self.crops_a_step = crops_a_step  # on all ranks
        self._printed = 0.0
        self._losses: list[torch.Tensor] = []

    def on_train_batch_end(self, trainer: Trainer, module: Any, outputs: Any, *_: Any) -> None:
        step = trainer.global_step
        seconds = module.schedule.seconds
        if not trainer.is_global_zero or not step:
            return
        if trainer.logger and module.is_logged(step):
            figures = {"train/learning_rate": module.schedule.get_last_lr()[0]}
            trainer.logger.log_metrics(figures | {"train/crops_per_second": step * self.crops_a_step / seconds}, step)
        self._losses.append(outputs["loss"])
        if seconds - self._printed >= LINE_SECONDS or trainer.should_stop:
            progress = min(module.schedule.progress, 1)
            loss = float(torch.stack(self._losses).mean()) * trainer.accumulate_grad_batches
            left = seconds / progress - seconds
            console.print(f"{progress:5.0%}  step {step:<6} loss {loss:6.3f}  {left / 60:.1f} min left")
            self._printed = seconds
            self._losses = []

    def on_validation_end(self, trainer: Trainer, module: Any) -> None:
        if trainer.is_global_zero:
            console.print(f"       val: {headline(module.kind, module.metrics)}")


class ValidationPace(Callback):
    """Validates at each fifth of the schedule, if enough training has been done since the last time."""

    def __init__(self, cost: float) -> None:
        self.cost = cost  # of a validation, in training steps
        self._validated = 0
        self._progress = 0.0

    def on_train_batch_start(self, trainer: Trainer, module: Any, *_: Any) -> None:
        self._progress = module.schedule.progress

    def on_train_start(self, trainer: Trainer, module: Any) -> None:
        self._validated = trainer.global_step

    def on_train_batch_end(self, trainer: Trainer, module: Any, *_: Any) -> None:
        affordable = self.cost <= VALIDATION_SHARE * (trainer.global_step - self._validated)
        due = affordable and any(self._progress < check <= module.schedule.progress for check in CHECKS)
        if due:
            self._validated = trainer.global_step
        trainer.val_check_batch = 1 if due else NEVER
