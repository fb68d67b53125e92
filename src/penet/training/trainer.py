"""The Lightning trainer for this machine, or for those that torchrun or SLURM joined."""

import logging
import warnings
from dataclasses import dataclass
from typing import Any

import torch
from lightning import Callback, Trainer
from lightning.fabric.plugins.environments.lightning import LightningEnvironment
from lightning.fabric.plugins.environments.slurm import SLURMEnvironment
from lightning.fabric.plugins.environments.torchelastic import TorchElasticEnvironment
from lightning.pytorch.strategies import DDPStrategy
from lightning.pytorch.utilities import disable_possible_user_warnings

from penet.core.errors import UserError
from penet.core.launch import Launch
from penet.core.parallel import cores
from penet.models.hardware import best_device, fast_dtype
from penet.training.averaging import weight_averaging
from penet.training.budget import NEVER
from penet.training.keeper import CheckpointWriter
from penet.training.settings import TrainSettings

_PRECISIONS = {torch.bfloat16: "bf16-mixed", torch.float16: "16-mixed", torch.float32: "32-true"}


@dataclass(frozen=True)
class Hardware:
    device: torch.device
    devices: int  # on each machine
    workers: int  # for each device
    launch: Launch

    @classmethod
    def choose(cls, settings: TrainSettings, launch: Launch) -> Hardware:
        accelerator, started = settings.trainer.accelerator, launch.ranks // launch.nodes
        device = best_device() if accelerator == "auto" else torch.device(accelerator)
        gpus = torch.cuda.device_count() if device.type == "cuda" else None
        devices = started if launch.ranks > 1 else settings.devices or gpus or 1
        if settings.devices not in (None, devices):
            raise UserError(f"devices={settings.devices}, but {started} were started on each machine. Leave it out.")
        if gpus is not None and devices > gpus:
            raise UserError(f"devices={devices}, but {gpus} GPUs are visible. Lower it, or use the CPU.")
        workers = settings.trainer.workers
        if workers is None:  # on a CPU, the network needs every core
            workers = 0 if gpus is None else min(8, cores() // devices)
        return cls(device, devices, workers, launch)

    @property
    def ranks(self) -> int:
        return self.devices * self.launch.nodes


def build_trainer(settings: TrainSettings, hardware: Hardware, callbacks: list[Callback]) -> Trainer:
    _quieten()
    chosen, backend, launch = settings.trainer.precision, settings.trainer.backend, hardware.launch
    precision: Any = _PRECISIONS[fast_dtype(hardware.device)] if chosen == "auto" else chosen
    # Named, because in a SLURM job of one task Lightning would wait for ranks that nobody starts.
    cluster: Any = SLURMEnvironment(auto_requeue=False) if launch.job else TorchElasticEnvironment()
    # Ranks validate different numbers of photos, so a forward pass must not wait for the others.
    together = DDPStrategy(process_group_backend=None if backend == "auto" else backend, forward_sync_buffers=False)
    return Trainer(
        accelerator=hardware.device.type,
        devices=hardware.devices,
        num_nodes=launch.nodes,
        strategy=together if hardware.ranks > 1 else "auto",
        precision=precision,
        accumulate_grad_batches=settings.recipe.accumulate,
        callbacks=[*callbacks, weight_averaging(settings.recipe.averaging, hardware.device)],
        plugins=[CheckpointWriter(), cluster if launch.ranks > 1 else LightningEnvironment()],
        logger=False,
        max_epochs=-1,
        val_check_interval=NEVER,
        check_val_every_n_epoch=None,
        num_sanity_val_steps=0,
        use_distributed_sampler=False,
        log_every_n_steps=10,
        benchmark=False,  # validation photos come in many sizes
        enable_checkpointing=False,
        enable_model_summary=False,
        enable_progress_bar=False,
    )


def _quieten() -> None:
    """Lightning's banners and tips, and its warnings about choices that are made on purpose here."""
    for name in ("lightning.pytorch", "lightning.fabric"):
        logging.getLogger(name).setLevel(logging.WARNING)
    disable_possible_user_warnings()
    warnings.filterwarnings("ignore", message=".*LeafSpec.*")
