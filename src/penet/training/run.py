"""One training run, from settings to checkpoints."""

import logging
import os
import uuid
import warnings
from pathlib import Path
from typing import Any

import torch
import wandb
from lightning import Callback, Trainer, seed_everything
from lightning.pytorch.strategies import DDPStrategy
from lightning.pytorch.utilities import disable_possible_user_warnings
from omegaconf import OmegaConf

from penet.core.errors import UserError, some
from penet.core.files import OutputFolder, write_text
from penet.core.terminal import console
from penet.data_modules import CocoDataModule, DetectionDataModule, RailwayDataModule, VisDroneDataModule
from penet.evaluation import coco, coverage
from penet.models import checkpoint
from penet.models.hardware import best_device, fast_dtype, keep_freed_memory
from penet.models.modules import CPEN, FPEN
from penet.training.averaging import weight_averaging
from penet.training.budget import NEVER, Budget
from penet.training.keeper import CheckpointWriter, Keeper
from penet.training.progress import ProgressLines
from penet.training.settings import TrainSettings
from penet.training.tracking import start_logger

FOLDER_VARIABLE = "PENET_RUN_FOLDER"  # Lightning starts other ranks by re-running the command; they inherit this
_PRECISIONS = {torch.bfloat16: "bf16-mixed", torch.float16: "16-mixed", torch.float32: "32-true"}
_DATA_MODULES = {"visdrone": VisDroneDataModule, "coco": CocoDataModule, "railway": RailwayDataModule}


def train(settings: TrainSettings) -> Path:
    """Train or resume, and return the run's folder. Nothing is written until the data and the backbone have loaded."""
    inherited = os.environ.get(FOLDER_VARIABLE)
    out = OutputFolder.claim(Path(inherited) if inherited else settings.out, f"train {settings.network}")
    _quieten()
    keep_freed_memory()
    seed_everything(settings.seed, verbose=False)
    device, ranks = _hardware(settings)
    data = _data_module(settings, device, ranks)
    budget, keeper = _callbacks(settings, data, out.path, ranks)
    last = out.path / "last.ckpt"
    if last.exists() and _is_finished(last, keeper, budget):
        console.print(
            f"{out.path} has used its budget: {keeper.protocol.headline(keeper.best)}. Raise minutes= to train on."
        )
        return out.path
    module = (CPEN if settings.network == "cpen" else FPEN)(data.spec, settings.recipe)

    trainer = _trainer(settings, device, ranks, [budget, keeper, ProgressLines(budget, keeper)])
    config = settings.model_dump(mode="json")
    if not inherited:
        write_text(out.create() / "config.yaml", OmegaConf.to_yaml(config))
        _announce(data, trainer)
    os.environ[FOLDER_VARIABLE] = str(out.path)
    try:
        trainer.logger = start_logger(settings.logger, out.path, keeper.identity["run"], config)
        trainer.fit(module, datamodule=data, ckpt_path=last if last.exists() else None, weights_only=True)
    finally:
        del os.environ[FOLDER_VARIABLE]
        wandb.finish()
    if trainer.is_global_zero:
        console.print(f"Best: {keeper.protocol.headline(keeper.best)}\nCheckpoint: {out.path / 'best.ckpt'}")
    return out.path


def _hardware(settings: TrainSettings) -> tuple[torch.device, int]:
    accelerator = settings.trainer.accelerator
    device = best_device() if accelerator == "auto" else torch.device(accelerator)
    if device.type == "cpu":
        return device, settings.devices or 1
    gpus = torch.cuda.device_count()
    if (settings.devices or 1) > gpus:
        raise UserError(f"devices={settings.devices or 1}, but {gpus} GPUs are visible. Lower it, or use the CPU.")
    return device, settings.devices or gpus


def _data_module(settings: TrainSettings, device: torch.device, ranks: int) -> DetectionDataModule:
    workers = settings.trainer.workers
    if workers is None:  # on a CPU, the network needs every core
        workers = 0 if device.type == "cpu" else min(8, (os.cpu_count() or 1) // ranks)
    kind = _DATA_MODULES[settings.data.name]
    return kind(settings.network, settings.recipe, workers, settings.seed, **settings.data.model_dump())


def _callbacks(settings: TrainSettings, data: DetectionDataModule, folder: Path, ranks: int) -> tuple[Budget, Keeper]:
    steps = settings.steps or (None if settings.minutes else data.steps(ranks))
    # A forward pass costs about a third of a training step.
    budget = Budget(settings.recipe, settings.minutes, steps, val_crops=data.crops_in(data.val_set) / 3)
    identity = {f"recipe.{name}": value for name, value in settings.recipe.model_dump(mode="json").items()}
    del identity["recipe.epochs"]
    identity |= {"seed": settings.seed, "labels": data.train_set.digest() + data.val_set.digest()}
    identity["run"] = uuid.uuid4().hex[:8]
    return budget, Keeper(folder, data.val_set, coverage if settings.network == "cpen" else coco, budget, identity)


def _is_finished(last: Path, keeper: Keeper, budget: Budget) -> bool:
    """Adopt the earlier run in `last`, which must have had the same labels and recipe."""
    content = checkpoint.read(last)
    earlier = content["callbacks"][keeper.state_key]
    keeper.identity["run"] = earlier["identity"]["run"]
    if changed := [name for name, value in earlier["identity"].items() if keeper.identity.get(name, value) != value]:
        raise UserError(f"out={last.parent} holds a run with other {some(changed)}. Choose a new folder.")
    keeper.load_state_dict(earlier)
    spent = budget.share_spent(content["callbacks"][budget.state_key]["seconds"], content["global_step"])
    return spent >= 1 and bool(keeper.best)


def _trainer(settings: TrainSettings, device: torch.device, ranks: int, callbacks: list[Callback]) -> Trainer:
    chosen = settings.trainer.precision
    precision: Any = _PRECISIONS[fast_dtype(device)] if chosen == "auto" else chosen
    return Trainer(
        accelerator=device.type,
        devices=ranks,
        # Ranks validate different numbers of photos, so a forward pass must not wait for the others.
        strategy=DDPStrategy(forward_sync_buffers=False) if ranks > 1 else "auto",
        precision=precision,
        callbacks=[*callbacks, weight_averaging(settings.recipe.averaging, device)],
        plugins=[CheckpointWriter()],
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


def _announce(data: DetectionDataModule, trainer: Trainer) -> None:
    scale, boxes = data.spec.scale, sum(len(image.boxes) for image in data.train_set.images)
    console.print(
        f"Training {data.network.upper()} on {len(data.train_set.images)} images with {boxes} boxes, "
        f"validating on {len(data.val_set.images)}. Zoom {scale.zoom:.2f}, chips of {scale.chip} px, "
        f"{trainer.world_size} x {trainer.strategy.root_device.type}, {trainer.precision}."
    )


def _quieten() -> None:
    """Lightning's banners and tips, and its warnings about choices that are made on purpose here."""
    for name in ("lightning.pytorch", "lightning.fabric"):
        logging.getLogger(name).setLevel(logging.WARNING)
    disable_possible_user_warnings()
    warnings.filterwarnings("ignore", message=".*LeafSpec.*")
