"""Scoring each validation, and keeping best.ckpt, last.ckpt and metrics.json."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Protocol

import torch
from lightning import Callback, LightningModule, Trainer
from lightning.pytorch.plugins import TorchCheckpointIO

from penet.core.errors import UserError
from penet.core.files import write_json
from penet.core.labelled import LabelSet
from penet.models.checkpoint import header, write
from penet.training.budget import Budget
from penet.training.tracking import figures

SAVE_SECONDS = 60
_FOR_PREDICTION = ("penet", "state_dict", "global_step", "pytorch-lightning_version")


class CheckpointWriter(TorchCheckpointIO):
    """Atomic writes. With the storage option `slim`, only what prediction needs: a quarter of the size."""

    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        write(Path(path), {key: checkpoint[key] for key in _FOR_PREDICTION} if storage_options else checkpoint)


class Scoring(Protocol):
    """A module of `penet.evaluation`. The validation with the highest `MONITOR` is the best."""

    MONITOR: str

    def score(self, truth: LabelSet, outputs: Mapping[int, Any], /) -> dict[str, Any]: ...

    def headline(self, metrics: dict[str, Any]) -> str: ...


class Keeper(Callback):
    """Gathers every rank's validation outputs, scores them, and saves."""

    def __init__(
        self, folder: Path, truth: LabelSet, protocol: Scoring, budget: Budget, identity: dict[str, Any]
    ) -> None:
        self.folder, self.truth, self.protocol, self.budget = folder, truth, protocol, budget
        self.identity = identity  # what a later run must share to resume this one
        self.best: dict[str, Any] = {}
        self.latest: dict[str, Any] = {}
        self._outputs: dict[int, Any] = {}
        self._saved = -math.inf  # so it saves after the first step: from then on, the W&B run is never lost

    def state_dict(self) -> dict[str, Any]:
        return {"best": self.best, "identity": self.identity}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.best = state_dict["best"] if (self.folder / "best.ckpt").exists() else {}

    def on_train_batch_start(self, trainer: Trainer, *_: Any) -> None:
        if trainer.global_step and self.budget.seconds - self._saved > SAVE_SECONDS:
            self._save_last(trainer)

    def on_save_checkpoint(self, trainer: Trainer, module: LightningModule, checkpoint: dict[str, Any]) -> None:
        """Every rank comes here, so all stop together."""
        finite = all(tensor.isfinite().all() for tensor in module.state_dict().values())
        if not trainer.strategy.reduce_boolean_decision(finite):
            raise UserError("Training diverged: the weights are no longer finite. Lower recipe.learning_rate.")
        checkpoint["penet"] = header(module.spec, self.latest.get("threshold"))  # type: ignore[arg-type]

    def on_validation_batch_start(self, trainer: Trainer, module: LightningModule, *_: Any) -> None:
        """Each rank has its own batch-norm statistics. All validate with the first's, which are what gets saved."""
        if trainer.world_size > 1 and not self._outputs:
            for buffer in (buffer for buffer in module.buffers() if buffer.is_floating_point()):
                torch.distributed.broadcast(buffer, 0)

    def on_validation_batch_end(
        self, trainer: Trainer, module: LightningModule, outputs: Any, batch: Any, *_: Any
    ) -> None:
        self._outputs[batch[0].id] = outputs

    def on_validation_end(self, trainer: Trainer, module: LightningModule) -> None:
        shares: list[Any] = [self._outputs] * trainer.world_size
        if trainer.world_size > 1:
            torch.distributed.all_gather_object(shares, self._outputs)
        self._outputs = {}
        metrics = self.protocol.score(
            self.truth, {image: output for share in shares for image, output in share.items()}
        )
        self.latest = metrics | {"step": trainer.global_step, "minutes": round(self.budget.seconds / 60, 2)}
        for logger in trainer.loggers:
            logger.log_metrics(figures(metrics), trainer.global_step)
        if not self.best or metrics[self.protocol.MONITOR] >= self.best[self.protocol.MONITOR]:
            self.best = self.latest
            trainer.save_checkpoint(self.folder / "best.ckpt", storage_options="slim")
            if trainer.is_global_zero:
                write_json(self.folder / "metrics.json", self.best, indent=2)
        self._save_last(trainer)

    def _save_last(self, trainer: Trainer) -> None:
        trainer.save_checkpoint(self.folder / "last.ckpt")
        self._saved = self.budget.seconds
