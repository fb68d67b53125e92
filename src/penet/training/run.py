"""One run of `penet train`, from settings to checkpoints. It uses the modules as any Lightning user would."""

import math
import os
import signal
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from lightning import Callback, Trainer, seed_everything
from lightning.pytorch.loggers import WandbLogger
from lightning.pytorch.utilities.exceptions import SIGTERMException

from penet.config import to_yaml
from penet.core.errors import Terminated, UserError, some
from penet.core.files import write_text
from penet.core.launch import Launch
from penet.core.output import OutputFolder
from penet.core.terminal import console
from penet.data_modules import MRM, DetectionDataModule, RailwayDataModule, RoadDataModule
from penet.datasets.source import Source
from penet.detection.recipe import LONG_MINUTES, settle
from penet.detection.spec import Spec
from penet.models import CPEN, FPEN, RoadSegmenter, checkpoint
from penet.models.base import CenterModule
from penet.models.hardware import limit_threads
from penet.training import tracking, tuning
from penet.training.files import RunFiles
from penet.training.finishing import finish, is_finished, mark_finished
from penet.training.history import History
from penet.training.media import Media
from penet.training.progress import ProgressLines, ValidationPace, headline
from penet.training.ranks import run_ranks
from penet.training.settings import TrainSettings
from penet.training.trainer import Hardware, build_trainer

LEAST_STEPS = 500  # a small set needs more passes than `recipe.epochs`
_MODULES = {module.kind: module for module in (CPEN, FPEN, RoadSegmenter)}
_Content = dict[str, Any] | None  # of a checkpoint


def train(given: TrainSettings, out: OutputFolder) -> None:
    """Train or resume. Nothing is written until the data and the backbone have loaded."""
    launch = Launch.detect("train")
    hardware = Hardware.choose(given, launch)
    if hardware.devices > launch.ranks:
        return run_ranks(given, out.path, hardware.devices)
    limit_threads(hardware.devices)
    seed_everything(given.seed, verbose=False)
    last = out.path / "last.ckpt"
    earlier = checkpoint.read(last) if last.exists() else None
    start = checkpoint.read(given.init) if given.init else None
    settings = _settled(given, earlier, start)
    data = _data_module(settings, last, earlier, start)
    files = RunFiles(out.path, _run_state(settings, data, out.path, earlier))
    crops = data.batch_size * settings.recipe.accumulate * launch.ranks  # in a step
    by_epochs = max(LEAST_STEPS, math.ceil(settings.recipe.epochs * data.crops_in(data.train_set) / crops))
    steps = settings.steps or (None if settings.minutes else by_epochs)
    minutes = settings.minutes
    if earlier and _is_spent(earlier, steps, minutes):
        if files.state["best"]:
            return _complete(settings, out, data, files, earlier) if launch.leads else None
        steps = earlier["global_step"] + 1  # which ends in the validation that best.ckpt needs
        minutes = None

    module = _MODULES[settings.network](data.spec, settings.recipe, pretrained=not (earlier or start))
    if start and settings.init:
        checkpoint.transfer(module.network, start, settings.init)
        data.rehearsal = tuning.rehearsal(settings, data, Spec.from_plain(start["penet"]["spec"]))
    if settings.network == "fpen" and settings.recipe.mrm:  # now, so that bad masks stop the run before it has files
        MRM(settings.recipe.pastes, settings.masks).attach(data)
    pace = ValidationPace(data.crops_in(data.val_set) / 3 / crops)  # a forward pass is about a third of a step
    callbacks: list[Callback] = [pace, ProgressLines(crops), Media(data), History(out.path), files]
    callbacks += [tuning.Gentler(data.train_set)] if data.rehearsal else []
    trainer = build_trainer(settings, hardware, callbacks, steps, minutes)
    if launch.leads:
        write_text(out.create() / "config.yaml", to_yaml(settings.model_dump(mode="json")))
        _announce(given, data, trainer, is_new=not (earlier or start))
        if start and not earlier:
            tuning.announce(Spec.from_plain(start["penet"]["spec"]), data)
    with _conducting(settings, out, data, files, launch.leads) as trainer.logger:
        _fit(trainer, module, data, last if earlier else None)
    if launch.leads:
        console.print(f"Best: {headline(settings.network, files.state['best'])}")
        console.print(f"Report: {out.path / 'report.html'}\nCheckpoint: {out.path / 'best.ckpt'}")


def _settled(settings: TrainSettings, earlier: _Content, start: _Content) -> TrainSettings:
    is_fpen = settings.network == "fpen"
    if start and settings.init:
        checkpoint.spec_of(start, settings.init, settings.network, "init")
    if earlier and "RunFiles" not in earlier.get("callbacks", {}):
        raise UserError(f"The last.ckpt in out={settings.out} is not from `penet train`. Start a new run with init=.")
    recipe = settle(
        settings.recipe,
        minutes=settings.minutes if is_fpen and not settings.steps else None,
        has_parents=bool(settings.parents) or settings.data.name == "joint",
        has_masks=is_fpen and bool(settings.masks),
        start=start["penet"]["spec"] if start else None,
        earlier=earlier["penet"]["recipe"] | {"epochs": settings.recipe.epochs} if earlier else None,
        outdated=bool(earlier and earlier["callbacks"]["RunFiles"]["outdated"]),
    )
    return settings.model_copy(update={"recipe": recipe})


def _data_module(settings: TrainSettings, last: Path, earlier: _Content, start: _Content) -> DetectionDataModule:
    given = settings.network, settings.recipe, settings.trainer.workers, settings.seed, settings.parents
    data = DetectionDataModule(*given, source=_divided(settings, earlier, start))
    if settings.data.name == "railway":  # which also logs its labels
        data = RailwayDataModule(*given, **settings.data.model_dump())
    if settings.network == "road":
        data = RoadDataModule(data, settings.masks)
    if settings.keep_classes and settings.network == "fpen":
        if not start:
            raise UserError("keep_classes=true keeps the classes of a checkpoint. Name one with init=.")
        data.known = Spec.from_plain(start["penet"]["spec"]).taxonomy
    if earlier:
        data.spec = checkpoint.spec_of(earlier, last, settings.network, "out")
    elif start:
        before = Spec.from_plain(start["penet"]["spec"])
        data.spec = data.spec.after(before, keeps_crop=not settings.recipe.crop)
    return data


def _divided(settings: TrainSettings, earlier: _Content, start: _Content) -> Source:
    """A run keeps its val photos, and so does fine-tuning on the same set."""
    if not (content := earlier or start):
        return settings.data
    spec = Spec.from_plain(content["penet"]["spec"])
    if spec.held_out is None and not earlier and settings.data.load("val").taxonomy.names != spec.taxonomy.names:
        return settings.data
    return settings.data.following(spec.held_out)


def _run_state(settings: TrainSettings, data: DetectionDataModule, folder: Path, earlier: _Content) -> dict[str, Any]:
    """A new run's, or that of an earlier one, which must have had the same inputs and recipe."""
    inputs = settings.model_dump(mode="json", include={"seed", "init", "masks"})
    inputs["labels"] = data.train_set.digest() + data.val_set.digest()
    if not earlier:
        run = os.environ.get("WANDB_RUN_ID") or uuid.uuid4().hex[:8]  # a sweep's agent names the run
        return {"run": run, "inputs": inputs, "starts": 0, "outdated": False, "best": {}}
    state: dict[str, Any] = earlier["callbacks"]["RunFiles"]
    recipe = settings.recipe.model_dump(mode="json", exclude={"epochs"})
    changed = [f"recipe.{key}" for key in recipe if recipe[key] != earlier["penet"]["recipe"].get(key, recipe[key])]
    if changed := changed + [key for key in inputs if inputs[key] != state["inputs"][key]]:
        raise UserError(f"out={folder} holds a run with other {some(changed)}. Choose a new folder.")
    return state if (folder / "best.ckpt").exists() else state | {"best": {}}


def _is_spent(content: dict[str, Any], steps: int | None, minutes: float | None) -> bool:
    seconds = content["callbacks"]["Timer"]["time_elapsed"]["train"]
    return bool(content["global_step"] >= (steps or math.inf) or seconds >= 60 * (minutes or math.inf))


def _complete(
    settings: TrainSettings, out: OutputFolder, data: DetectionDataModule, files: RunFiles, last: dict[str, Any]
) -> None:
    if not is_finished(out, last):
        with _conducting(settings, out, data, files, leads=True):
            console.print("Completing the outputs of the earlier run.")
    best = headline(settings.network, files.state["best"])
    console.print(f"{out.path} has used its budget: {best}. Raise minutes= to train on.")


@contextmanager
def _conducting(
    settings: TrainSettings, out: OutputFolder, data: DetectionDataModule, files: RunFiles, leads: bool
) -> Iterator[WandbLogger | None]:
    """Log to W&B during the block, and then complete the run's outputs. Only after that does it count as finished."""
    if not leads:
        yield None
        return
    config = settings.model_dump(mode="json")
    with tracking.logging_to(settings.logger, out.path, config, files.state["run"], files.state["starts"]) as logger:
        yield logger
        finish(out, data, files.state["best"], settings)
        tracking.log_checkpoint(logger, settings, out.path / "best.ckpt", files.state["best"])
    mark_finished(out)


def _fit(trainer: Trainer, module: CenterModule, data: DetectionDataModule, last: Path | None) -> None:
    """Lightning answers Ctrl-C and SIGTERM with a silent exit."""
    try:
        trainer.fit(module, datamodule=data, ckpt_path=last, weights_only=True)
    except SIGTERMException:
        raise Terminated from None
    except SystemExit as stop:
        if not isinstance(stop.__context__, KeyboardInterrupt):
            raise
        signal.signal(signal.SIGINT, signal.default_int_handler)
        raise KeyboardInterrupt from None


def _announce(given: TrainSettings, data: DetectionDataModule, trainer: Trainer, is_new: bool) -> None:
    if is_new and given.recipe.backbone is None and data.network == "fpen":
        console.print(
            f"recipe=auto chose {data.spec.backbone} at width {data.spec.width}. "
            f"It takes the larger of its two networks from minutes={LONG_MINUTES}."
        )
    console.print(
        f"Training {data.network.upper()} on {len(data.train_set.images)} images, validating on "
        f"{len(data.val_set.images)}. {data.spec.backbone}, zoom {data.spec.zoom:.2f}, "
        f"{data.batch_size} crops of {data.spec.scale.crop} px, "
        f"{trainer.world_size} x {trainer.strategy.root_device.type}, {trainer.precision}."
    )
