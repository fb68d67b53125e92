"""One training run, from settings to checkpoints."""

import math
import os
import signal
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from lightning import Callback, Trainer, seed_everything
from lightning.pytorch.loggers import WandbLogger

from penet import data_modules
from penet.config import to_yaml
from penet.core.errors import UserError, some
from penet.core.files import write_text
from penet.core.launch import FOLDER_VARIABLE, Launch, passing_on
from penet.core.output import OutputFolder
from penet.core.terminal import console
from penet.data_modules import MRM, DetectionDataModule, RoadDataModule
from penet.detection.spec import Spec
from penet.evaluation import coco, coverage, road
from penet.models import checkpoint
from penet.models.hardware import keep_freed_memory, limit_threads
from penet.models.modules import CPEN, FPEN, CentreModule, RoadSegmenter
from penet.training import tracking
from penet.training.budget import Budget
from penet.training.finishing import finish, is_finished, mark_finished
from penet.training.keeper import Keeper, Scoring
from penet.training.media import Media
from penet.training.progress import ProgressLines
from penet.training.settings import TrainSettings
from penet.training.trainer import Hardware, build_trainer

LEAST_STEPS = 500  # a small set needs more passes than `recipe.epochs`
_NETWORKS: dict[str, tuple[type[CentreModule], Scoring]] = {
    "cpen": (CPEN, coverage),
    "fpen": (FPEN, coco),
    "road": (RoadSegmenter, road),
}
_DATA_MODULES = {
    "visdrone": data_modules.VisDroneDataModule,
    "uavdt": data_modules.UAVDTDataModule,
    "coco": data_modules.CocoDataModule,
    "yolo": data_modules.YoloDataModule,
    "railway": data_modules.RailwayDataModule,
    "joint": data_modules.JointDataModule,
}


def train(settings: TrainSettings, out: OutputFolder) -> None:
    """Train or resume. Nothing is written until the data and the backbone have loaded."""
    launch, last = Launch.detect("train"), out.path / "last.ckpt"
    keep_freed_memory()
    seed_everything(settings.seed, verbose=False)
    hardware = Hardware.choose(settings, launch)
    limit_threads(hardware.devices)
    earlier = checkpoint.read(last) if last.exists() else None
    start = checkpoint.read(settings.init) if settings.init else None
    settings = _adopting(settings, earlier, start)
    data = _data_module(settings, hardware)
    if earlier:
        data.spec = checkpoint.spec_of(earlier, last, settings.network, "out")
    elif start:  # the stride is part of the shape too, and follows from the recipe that it was trained with
        data.spec = replace(data.spec, stride=start["penet"]["spec"]["stride"])
    budget, keeper = _budget_and_keeper(settings, data, out.path, hardware.ranks)
    if earlier and _resume(earlier, keeper, budget):
        if launch.leads:
            if not is_finished(out, earlier):
                with _conducting(settings, out, data, keeper, leads=True):
                    console.print("Completing the outputs of the earlier run.")
            best = keeper.protocol.headline(keeper.best)
            console.print(f"{out.path} has used its budget: {best}. Raise minutes= to train on.")
        return
    module = _NETWORKS[settings.network][0](data.spec, settings.recipe, fresh=not (earlier or start))
    if start:
        checkpoint.transfer(checkpoint.weights_of(start), Spec.from_plain(start["penet"]["spec"]), module.network)

    callbacks: list[Callback] = [budget, keeper, ProgressLines(budget, keeper), Media(data, keeper)]
    if settings.network == "fpen" and (settings.recipe.mrm or settings.masks):
        callbacks.append(mrm := MRM(settings.recipe.pastes, settings.masks))
        mrm.attach(data)  # now, so that bad masks stop the run before it has a folder
    trainer = build_trainer(settings, hardware, callbacks)
    if launch.leads:
        write_text(out.create() / "config.yaml", to_yaml(settings.model_dump(mode="json")))
        _announce(data, trainer)
    with _conducting(settings, out, data, keeper, launch.leads) as trainer.logger:
        _fit(trainer, module, data, out, resuming=bool(earlier))
    if launch.leads:
        console.print(f"Best: {keeper.protocol.headline(keeper.best)}\nCheckpoint: {out.path / 'best.ckpt'}")


@contextmanager
def _conducting(
    settings: TrainSettings, out: OutputFolder, data: DetectionDataModule, keeper: Keeper, leads: bool
) -> Iterator[WandbLogger | None]:
    """Log to W&B during the block, and then complete the run's outputs. Only after that does it count as finished."""
    config = settings.model_dump(mode="json")
    with tracking.logging_to(settings.logger, out.path, keeper.identity["run"], config, leads) as logger:
        yield logger
        if leads:
            finish(out, data, keeper.best)
            tracking.log_checkpoint(logger, settings, out.path / "best.ckpt", keeper.best)
    if leads:
        mark_finished(out)


def _fit(trainer: Trainer, module: CentreModule, data: DetectionDataModule, out: OutputFolder, resuming: bool) -> None:
    last = out.path / "last.ckpt" if resuming else None
    try:
        # Without a number of threads, Lightning would share out the machine's cores.
        with passing_on({FOLDER_VARIABLE: str(out.path), "OMP_NUM_THREADS": str(torch.get_num_threads())}):
            trainer.fit(module, datamodule=data, ckpt_path=last, weights_only=True)
    except SystemExit as stop:
        if not isinstance(stop.__context__, KeyboardInterrupt):
            raise
        signal.signal(signal.SIGINT, signal.default_int_handler)  # Lightning answers Ctrl-C with a silent exit
        raise KeyboardInterrupt from None


def _adopting(settings: TrainSettings, earlier: dict[str, Any] | None, start: dict[str, Any] | None) -> TrainSettings:
    """Settle the network's shape: by a checkpoint to fine-tune, the settings, the run to resume, or the budget.

    A migrated run resumes with its whole recipe.
    """
    identity = earlier["callbacks"]["Keeper"]["identity"] if earlier else {}
    changes = {
        key[7:]: value for key, value in identity.items() if key.startswith("recipe.") and "migrated" in identity
    }
    minutes = settings.minutes if settings.network == "fpen" and not settings.steps else None
    for name, value in zip(("backbone", "width"), settings.recipe.network(minutes), strict=True):
        if getattr(settings.recipe, name) is None:
            changes[name] = identity.get(f"recipe.{name}", value)
    if settings.recipe.hierarchy is None:
        changes.setdefault("hierarchy", bool(settings.parents) or settings.data.name == "joint")
    if start and settings.init:
        spec = checkpoint.spec_of(start, settings.init, settings.network, "init")
        changes |= {"backbone": spec.backbone, "depth": spec.depth, "width": spec.width}
        if settings.network == "cpen" and not spec.fitted:
            changes["cluster"] = None
    return settings.model_copy(update={"recipe": settings.recipe.model_validate(dict(settings.recipe) | changes)})


def _data_module(settings: TrainSettings, hardware: Hardware) -> DetectionDataModule:
    given = settings.network, settings.recipe, hardware.workers, settings.seed, settings.parents
    data = _DATA_MODULES[settings.data.name](*given, **settings.data.model_dump())
    return RoadDataModule(data, settings.masks) if settings.network == "road" else data


def _budget_and_keeper(
    settings: TrainSettings, data: DetectionDataModule, folder: Path, ranks: int
) -> tuple[Budget, Keeper]:
    recipe, crops = settings.recipe, data.batch_size * settings.recipe.accumulate * ranks
    by_epochs = max(LEAST_STEPS, math.ceil(recipe.epochs * data.crops_in(data.train_set) / crops))
    steps = settings.steps or (None if settings.minutes else by_epochs)
    # A forward pass costs about a third of a training step.
    budget = Budget(recipe, settings.minutes, steps, crops, val_crops=data.crops_in(data.val_set) / 3)
    identity = {f"recipe.{name}": value for name, value in recipe.model_dump(mode="json").items()}
    del identity["recipe.epochs"]
    identity |= {"seed": settings.seed, "labels": data.train_set.digest() + data.val_set.digest()}
    identity |= settings.model_dump(mode="json", include={"init", "masks"})
    identity["run"] = os.environ.get("WANDB_RUN_ID") or uuid.uuid4().hex[:8]  # a sweep's agent names the run
    return budget, Keeper(folder, data.val_set, _NETWORKS[settings.network][1], budget, identity)


def _resume(content: dict[str, Any], keeper: Keeper, budget: Budget) -> bool:
    """Adopt an earlier run, which must have had the same labels and recipe. True if it has no budget left."""
    earlier = content["callbacks"][keeper.state_key]
    keeper.identity |= {key: value for key, value in earlier["identity"].items() if key in ("run", "migrated")}
    if changed := [name for name, value in earlier["identity"].items() if keeper.identity.get(name, value) != value]:
        raise UserError(f"out={keeper.folder} holds a run with other {some(changed)}. Choose a new folder.")
    keeper.load_state_dict(earlier)
    spent = budget.share_spent(content["callbacks"][budget.state_key]["seconds"], content["global_step"])
    return spent >= 1 and bool(keeper.best)


def _announce(data: DetectionDataModule, trainer: Trainer) -> None:
    console.print(
        f"Training {data.network.upper()} on {len(data.train_set.images)} images, validating on "
        f"{len(data.val_set.images)}. {data.spec.backbone}, zoom {data.spec.zoom:.2f}, "
        f"{data.batch_size} crops of {data.spec.scale.crop} px, "
        f"{trainer.world_size} x {trainer.strategy.root_device.type}, {trainer.precision}."
    )
