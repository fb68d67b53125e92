"""The run's W&B logger: online for a user who is logged in, else offline, and never a prompt."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import wandb
from lightning.pytorch.loggers import WandbLogger

from penet.core.errors import cause_of
from penet.core.launch import passing_on
from penet.core.terminal import console
from penet.training.settings import LoggerSettings, TrainSettings

CONNECT_SECONDS = 30
UPLOAD_SECONDS = 300  # at the end of a run; `wandb sync` sends what is left
ROWS_A_START = 10**7  # more than any one start logs


def choose_mode(requested: str) -> str:
    """For `auto`, W&B's own setting (WANDB_MODE, `wandb offline`) comes first, then whether there are credentials."""
    if requested != "auto":
        return requested
    mode = wandb.setup().settings.mode
    return "offline" if mode == "online" and not wandb.login(prompt=False, verify=False) else mode


@contextmanager
def logging_to(
    settings: LoggerSettings, folder: Path, config: dict[str, Any], run_id: str | None = None, starts: int = 0
) -> Iterator[WandbLogger]:
    """A run that has had `starts` before goes on under its id. It is marked as failed if the block raises."""
    os.environ.setdefault("WANDB_SILENT", "true")
    # So that artifacts wait in the run's folder, not in the user's home.
    with passing_on({"WANDB_DATA_DIR": str(folder.absolute() / "wandb")}):
        logger = _start(settings, folder, run_id, config)
        status = 1
        try:
            if starts and logger.experiment.offline:  # with no server to ask, W&B would count its rows from 0 again
                logger.experiment.log({"starts": starts + 1}, step=starts * ROWS_A_START, commit=True)
            yield logger
            status = 0
        finally:
            with _surviving("the end of this run's log"):
                wandb.finish(exit_code=status)


@contextmanager
def _surviving(what: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # its failures share no base class
        console.print(f"W&B did not get {what} ({cause_of(error)}). `wandb sync` on the run's wandb folder sends it.")


def active_run(logger: object) -> wandb.Run | None:
    run = logger.experiment if isinstance(logger, WandbLogger) else None
    return run if isinstance(run, wandb.Run) and not run.disabled else None


def log_checkpoint(logger: object, settings: TrainSettings, path: Path, metrics: dict[str, Any]) -> None:
    if settings.logger.artifacts and (run := active_run(logger)):
        with _surviving("the checkpoint"):
            artifact = wandb.Artifact(f"{settings.network}-{run.id}", "model", metadata=metrics)
            artifact.add_file(str(path), skip_cache=True)
            run.log_artifact(artifact, aliases=["best"])


def _start(settings: LoggerSettings, folder: Path, run_id: str | None, config: dict[str, Any]) -> WandbLogger:
    def start(mode: Any) -> WandbLogger:
        in_sweep = "WANDB_SWEEP_ID" in os.environ  # its agent has chosen the project
        run = wandb.init(
            name=settings.name or folder.name,
            dir=folder.absolute(),  # its service may be another process's, in another folder
            id=run_id,
            project=None if in_sweep else settings.project,
            entity=None if in_sweep else settings.entity,
            mode=mode,
            resume="allow" if mode == "online" else None,
            config=config,
            settings=wandb.Settings(console="off", init_timeout=CONNECT_SECONDS, finish_timeout=UPLOAD_SECONDS),
        )
        # A sweep over `recipe=` or `data=` holds that key for the option's name.
        hidden = [key for key in config if isinstance(config[key], dict) and isinstance(run.config.get(key), str)]
        run.config.update({f"{key}_settings": config[key] for key in hidden}, allow_val_change=True)
        if not run.disabled:
            run.define_metric("*", step_metric="trainer/global_step", step_sync=True)
            console.print(f"W&B: {run.url if mode == 'online' else mode}")
        return WandbLogger(experiment=run, save_dir=folder)

    try:
        return start(choose_mode(settings.mode))
    except Exception as error:  # its failures share no base class
        console.print(f"W&B cannot be reached ({cause_of(error)}), so this run logs offline.")
        wandb.teardown()  # the failed attempt still holds the run's id
        return start("offline")
