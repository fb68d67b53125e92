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


def choose_mode(requested: str) -> str:
    """For `auto`, W&B's own setting (WANDB_MODE, `wandb offline`) comes first, then whether there are credentials."""
    if requested != "auto":
        return requested
    mode = wandb.setup().settings.mode
    return "offline" if mode == "online" and not wandb.login(prompt=False, verify=False) else mode


@contextmanager
def logging_to(
    settings: LoggerSettings, folder: Path, run_id: str | None, config: dict[str, Any], leads: bool = True
) -> Iterator[WandbLogger | None]:
    """Only the rank that `leads` has a run."""
    os.environ.setdefault("WANDB_SILENT", "true")
    # So that artifacts wait in the run's folder, not in the user's home.
    with passing_on({"WANDB_DATA_DIR": str(folder.absolute() / "wandb")}):
        try:
            yield _start(settings, folder, run_id, config) if leads else None
        finally:
            wandb.finish()


def active_run(logger: object) -> wandb.Run | None:
    run = logger.experiment if isinstance(logger, WandbLogger) else None
    return run if isinstance(run, wandb.Run) and not run.disabled else None


def figures(metrics: dict[str, Any]) -> dict[str, float]:
    """A validation's metrics under the keys that W&B shows and sweeps name."""
    overall = {f"val/{name}": value for name, value in metrics.items() if isinstance(value, float)}
    classes = metrics.get("classes", {}).items()
    return overall | {f"class_AP/{name}": own["AP"] for name, own in classes if own["AP"] is not None}


def log_checkpoint(logger: object, settings: TrainSettings, path: Path, metrics: dict[str, Any]) -> None:
    if settings.logger.artifacts and (run := active_run(logger)):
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
