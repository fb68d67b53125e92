"""The files of a run's folder: best.ckpt, metrics.json, and last.ckpt with all that resuming needs."""

import math
import signal
import threading
from pathlib import Path
from typing import Any

from lightning import Trainer
from lightning.pytorch.callbacks import Checkpoint
from lightning.pytorch.plugins import TorchCheckpointIO
from lightning.pytorch.utilities.exceptions import SIGTERMException

from penet.core.files import write_json
from penet.models.checkpoint import write

SAVE_SECONDS = 60


class CheckpointWriter(TorchCheckpointIO):
    """Writes atomically within the folder, and names a full disk as such."""

    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        write(Path(path), checkpoint)


class RunFiles(Checkpoint):
    """Saves after each validation, every minute, and on SIGTERM.

    Lightning's `ModelCheckpoint` forgets the best score when a folder is moved, and keeps the first of equal scores.
    """

    def __init__(self, folder: Path, state: dict[str, Any]) -> None:
        """`state` has the W&B `run`, its `inputs`, the number of `starts` before this one, and the `best` metrics."""
        self.folder = folder
        self.state = state
        self._saved = -math.inf  # so it saves after the first step: from then on, the W&B run is never lost
        self._terminated = False

    def state_dict(self) -> dict[str, Any]:
        return self.state | {"starts": self.state["starts"] + 1}

    def on_train_start(self, trainer: Trainer, module: Any) -> None:
        """Lightning's own handler calls on the other ranks wherever the signal finds them, which can hang them all."""
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, self._note_sigterm)  # Lightning puts the original back at the end

    def _note_sigterm(self, *_: object) -> None:
        self._terminated = True

    def on_train_batch_end(self, trainer: Trainer, module: Any, *_: Any) -> None:
        terminated = trainer.strategy.reduce_boolean_decision(self._terminated or trainer.received_sigterm, all=False)
        if terminated or (module.schedule.seconds - self._saved > SAVE_SECONDS and not trainer.should_stop):
            self._save_last(trainer, module)
        if terminated:
            raise SIGTERMException

    def on_validation_end(self, trainer: Trainer, module: Any) -> None:
        best = self.state["best"]
        if not best or module.metrics[module.monitor] >= best[module.monitor]:
            place = {"step": trainer.global_step, "minutes": round(module.schedule.seconds / 60, 2)}
            self.state["best"] = module.metrics | place
            trainer.save_checkpoint(self.folder / "best.ckpt", weights_only=True)
            if trainer.is_global_zero:
                write_json(self.folder / "metrics.json", self.state["best"], indent=2)
        self._save_last(trainer, module)

    def _save_last(self, trainer: Trainer, module: Any) -> None:
        trainer.save_checkpoint(self.folder / "last.ckpt", weights_only=False)
        self._saved = module.schedule.seconds
