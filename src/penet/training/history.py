"""A run's curves, with or without W&B: kept in last.ckpt, and written as metrics.csv."""

import math
from pathlib import Path
from typing import Any

from lightning import Callback, Trainer

from penet.core.errors import UserError, some
from penet.core.files import write_text
from penet.core.output import OutputFolder
from penet.evaluation.figures import figures
from penet.formats.tables import to_csv

Row = dict[str, float]


class History(Callback):
    """A row for each step that is logged or validated. A resumed run goes on from the rows of its checkpoint."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.rows: list[Row] = []

    def state_dict(self) -> dict[str, Any]:
        return {"rows": self.rows}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.rows = state_dict["rows"]

    def on_load_checkpoint(self, trainer: Trainer, module: Any, checkpoint: dict[str, Any]) -> None:
        """A run of a release that wrote neither file may hold the user's own."""
        names = {"metrics.csv", "report.html"} - OutputFolder(self.folder, "train").written()
        theirs = [name for name in sorted(names) if (self.folder / name).exists()]
        if theirs and self.state_key not in checkpoint["callbacks"]:
            raise UserError(f"out={self.folder} holds {some(theirs)}, which this run would replace. Move that away.")

    def on_train_batch_end(self, trainer: Trainer, module: Any, *_: Any) -> None:
        if trainer.global_step and module.is_logged(trainer.global_step):
            losses = {key: float(value) for key, value in trainer.callback_metrics.items() if key.startswith("train/")}
            self._add(trainer, module, losses | {"train/learning_rate": float(module.schedule.get_last_lr()[0])})

    def on_validation_end(self, trainer: Trainer, module: Any) -> None:
        self._add(trainer, module, figures(module.metrics))

    def on_save_checkpoint(self, trainer: Trainer, module: Any, checkpoint: dict[str, Any]) -> None:
        if trainer.is_global_zero:
            write_text(self.folder / "metrics.csv", as_csv(self.rows))

    def _add(self, trainer: Trainer, module: Any, values: Row) -> None:
        if not self.rows or self.rows[-1]["step"] != trainer.global_step:
            self.rows.append({"step": trainer.global_step, "minutes": round(module.schedule.seconds / 60, 3)})
        self.rows[-1] |= {key: float(f"{value:.6g}") for key, value in values.items() if math.isfinite(value)}


def rows_in(checkpoint: dict[str, Any]) -> list[Row]:
    """Runs before 0.5.0 kept none."""
    rows: list[Row] = checkpoint["callbacks"].get(History.__qualname__, {}).get("rows", [])
    return rows


def as_csv(rows: list[Row]) -> str:
    columns = dict.fromkeys(key for row in rows for key in row)
    return to_csv(columns, (map(row.get, columns) for row in rows))
