"""The Lightning trainer for this machine, or for those that torchrun or SLURM joined."""

import logging
import warnings
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import torch
from lightning import Callback, Trainer
from lightning.fabric.plugins.environments.lightning import LightningEnvironment
from lightning.fabric.plugins.environments.slurm import SLURMEnvironment
from lightning.fabric.plugins.environments.torchelastic import TorchElasticEnvironment
from lightning.pytorch.callbacks import Timer
from lightning.pytorch.strategies import DDPStrategy
from lightning.pytorch.utilities import disable_possible_user_warnings

from penet.core.errors import UserError
from penet.core.launch import Launch
from penet.models.hardware import best_device, fast_dtype
from penet.training.files import CheckpointWriter
from penet.training.progress import NEVER
from penet.training.settings import TrainSettings

_PRECISIONS = {torch.bfloat16: "bf16-mixed", torch.float16: "16-mixed", torch.float32: "32-true"}


@dataclass(frozen=True)
class Hardware:
    device: torch.device
    devices: int  # on each machine
    launch: Launch

    @classmethod
    def choose(cls, settings: TrainSettings, launch: Launch) -> Hardware:
        accelerator = settings.trainer.accelerator
        device = best_device() if accelerator == "auto" else torch.device(accelerator)
        gpus = torch.cuda.device_count() if device.type == "cuda" else None
        started = launch.ranks // launch.nodes
        devices = started if launch.ranks > 1 else settings.devices or gpus or 1
        if settings.devices not in (None, devices):
            raise UserError(f"devices={settings.devices}, but {started} were started on each machine. Leave it out.")
        if gpus is not None and devices > gpus:
            raise UserError(f"devices={devices}, but {gpus} GPUs are visible. Lower it, or use the CPU.")
        return cls(device, devices, launch)


def build_trainer(
    settings: TrainSettings, hardware: Hardware, callbacks: list[Callback], steps: int | None, minutes: float | None
) -> Trainer:
    _quieten()
    launch = hardware.launch
    chosen = settings.trainer
    precision: Any = _PRECISIONS[fast_dtype(hardware.device)] if chosen.precision == "auto" else chosen.precision
    # Named, because in a SLURM job of one task Lightning would wait for ranks that nobody starts.
    cluster: Any = SLURMEnvironment(auto_requeue=False) if launch.job else TorchElasticEnvironment()
    together = DDPStrategy(process_group_backend=None if chosen.backend == "auto" else chosen.backend)
    timer = Timer(timedelta(minutes=minutes) if minutes else None, verbose=False)  # also the run's clock
    return Trainer(
        accelerator=hardware.device.type,
        devices=hardware.devices,
        num_nodes=launch.nodes,
        strategy=together if launch.ranks > 1 else "auto",
        precision=precision,
        accumulate_grad_batches=settings.recipe.accumulate,
        callbacks=[timer, *callbacks],
        plugins=[CheckpointWriter(), cluster if launch.ranks > 1 else LightningEnvironment()],
        logger=False,
        max_epochs=-1,
        max_steps=steps or -1,
        val_check_interval=NEVER,
        check_val_every_n_epoch=None,
        num_sanity_val_steps=0,
        log_every_n_steps=50 if hardware.device.type == "cuda" else 10,
        benchmark=False,  # validation photos come in many sizes
        enable_model_summary=False,
        enable_progress_bar=False,
    )


def _quieten() -> None:
    """Lightning's banners and tips, and its warnings about choices that are made on purpose here."""
    for name in ("lightning.pytorch", "lightning.fabric"):
        logging.getLogger(name).setLevel(logging.WARNING)
    disable_possible_user_warnings()
    warnings.filterwarnings("ignore", message=".*LeafSpec.*")
