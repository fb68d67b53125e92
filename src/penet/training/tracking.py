"""The run's W&B logger: online for a user who is logged in, else offline, and never a prompt."""

import os
from pathlib import Path
from typing import Any

import wandb
from lightning.pytorch.loggers import WandbLogger

from penet.core.errors import cause_of
from penet.core.terminal import console
from penet.training.settings import LoggerSettings

CONNECT_SECONDS = 30


def choose_mode(requested: str) -> str:
    """For `auto`, W&B's own setting (WANDB_MODE, `wandb offline`) comes first, then whether there are credentials."""
    if requested != "auto":
        return requested
    mode = wandb.setup().settings.mode
    return "offline" if mode == "online" and not wandb.login(prompt=False, verify=False) else mode


def start_logger(settings: LoggerSettings, folder: Path, run_id: str, config: dict[str, Any]) -> WandbLogger:
    os.environ.setdefault("WANDB_SILENT", "true")

    def start(mode: str) -> WandbLogger:
        logger = WandbLogger(
            name=settings.name or folder.name,
            save_dir=folder,
            id=run_id,
            project=settings.project,
            entity=settings.entity,
            mode=mode,
            resume="allow" if mode == "online" else None,
            config=config,
            settings=wandb.Settings(console="off", init_timeout=CONNECT_SECONDS),
        )
        run = logger.experiment  # connects on rank 0, and does nothing on the others
        if isinstance(run, wandb.Run):
            console.print(f"W&B: {run.url if mode == 'online' else mode}")
        return logger

    try:
        return start(choose_mode(settings.mode))
    except wandb.Error as error:
        console.print(f"W&B cannot be reached ({cause_of(error)}), so this run logs offline.")
        wandb.teardown()  # the failed attempt still holds the run's id
        return start("offline")
