"""What CPEN, FPEN and the road segmenter share as LightningModules."""

import os
from abc import abstractmethod
from collections.abc import Callable
from pathlib import Path
from typing import Any, ClassVar, Self

import torch
from lightning import Callback, LightningModule
from lightning.pytorch.utilities.types import OptimizerLRScheduler
from torch import Tensor, nn

from penet.core.errors import UserError
from penet.core.labelled import LabelledImage, LabelSet
from penet.detection.batches import WholePhoto
from penet.detection.recipe import NetworkName, Recipe
from penet.detection.spec import Spec
from penet.evaluation.figures import figures
from penet.models import checkpoint
from penet.models.averaging import MovingAverage
from penet.models.graphs import ReplayedLoss
from penet.models.hardware import keep_freed_memory
from penet.models.head import CenterHead, HeadOutput
from penet.models.losses import CenterNetLoss, HierarchicalLoss
from penet.models.network import CenterNetwork, Head
from penet.models.optimizers import build_optimizer
from penet.models.schedule import Schedule

Loss = nn.Module | Callable[[Spec, Recipe], nn.Module]  # a loss, or its class


class CenterModule(LightningModule):
    """Trains on batches of crops, and is validated on whole photos.

    Args:
        spec: The network's shape, classes and sizes. `DetectionDataModule.spec` fits one to its data.
        recipe: The losses, the optimiser and the schedule; by default `fast`.
        head: A `CenterHead`, or a class that makes one from `spec`.
        loss: A module like `CenterNetLoss`, or a class that makes one from `spec` and `recipe`.
        pretrained: False if a checkpoint will supply the weights, so that none are downloaded.
    """

    kind: ClassVar[NetworkName]
    monitor: ClassVar[str]  # the metric whose highest value marks the best validation
    schedule: Schedule  # once training has begun

    def __init__(
        self,
        spec: Spec,
        recipe: Recipe | None = None,
        head: Head = CenterHead,
        loss: Loss | None = None,
        pretrained: bool = True,
    ) -> None:
        super().__init__()
        if spec.network != self.kind:
            raise UserError(f'The spec is for {spec.network.upper()}. Make the DataModule with "{self.kind}".')
        self.spec = spec
        self.recipe = recipe = recipe or Recipe.preset()
        weights: bool | Path = recipe.weights or recipe.pretrained
        self.network = CenterNetwork(spec, pretrained and weights, head)
        if weights and recipe.freeze_stem:
            self.network.backbone.freeze(first_stage=recipe.freeze_stage)
        loss = loss or (HierarchicalLoss if spec.hierarchy else CenterNetLoss)
        self.loss = loss if isinstance(loss, nn.Module) else loss(spec, recipe)
        self.metrics: dict[str, Any] = {}  # of the latest validation or test, as in metrics.json
        self.threshold: float | None = None  # the score that suited the latest validation
        self.thresholds: dict[str, float] = {}  # by class: those that counted right in it
        self._averaging: MovingAverage | None = None
        self._replayed: tuple[list[bool], ReplayedLoss] | None = None
        self._outputs: dict[int, tuple[LabelledImage, Any]] = {}
        self.save_hyperparameters({"recipe": recipe.model_dump(mode="json")})

    @classmethod
    def load_from_checkpoint(  # type: ignore[override]
        cls, checkpoint_path: str | os.PathLike[str], map_location: Any = None, **given: Any
    ) -> Self:
        """Opens any release's checkpoint, runs no code and downloads nothing. `given` may be recipe, head and loss."""
        path = Path(checkpoint_path)
        content = checkpoint.read(path)
        spec = checkpoint.spec_of(content, path, cls.kind, cls.kind)
        given = {key: value for key, value in given.items() if key not in ("strict", "weights_only")}
        module = cls(spec, **{"recipe": checkpoint.recipe_of(content, spec), **given}, pretrained=False)
        checkpoint.restore(module.network, content, path)
        module.loss.load_state_dict(checkpoint.weights_of(content, "loss."), strict=False)
        module._take_thresholds(content["penet"])
        return module.to(map_location or "cpu")

    def forward(self, images: Tensor) -> HeadOutput:
        """From uint8 RGB of the shape (B, H, W, 3), whose sides are multiples of `network.multiple`."""
        output: HeadOutput = self.network(images)
        return output

    def loss_terms(self, output: HeadOutput, batch: Any) -> dict[str, Tensor]:
        terms: dict[str, Tensor] = self.loss(output.logits, self.network.head.decode(output.codes), batch)
        return terms

    @abstractmethod
    def infer(self, photo: WholePhoto) -> Any:
        """What `score` needs to know about one photo."""

    @abstractmethod
    def score(self, truth: LabelSet, outputs: dict[int, Any]) -> dict[str, Any]:
        """The metrics, from what `infer` gave for each image id."""

    # Training

    def setup(self, stage: str) -> None:
        keep_freed_memory()
        if stage == "fit" and self.trainer.world_size > 1:  # DDP would wait for their gradients
            self._ddp_params_and_buffers_to_ignore = [f"network.{name}" for name in self.network.unused_parameters()]

    def configure_callbacks(self) -> list[Callback]:
        self._averaging = MovingAverage(self.recipe.averaging)
        return [self._averaging]

    def configure_optimizers(self) -> OptimizerLRScheduler:
        optimizer = build_optimizer(self, self.network.backbone, self.network.head.output, self.recipe)
        self.schedule = Schedule(optimizer, self.recipe)
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": self.schedule, "interval": "step"}}

    def on_train_start(self) -> None:
        self.schedule.follow(self.trainer)

    def on_train_epoch_start(self) -> None:
        """A graph would freeze the Python logic of a user's own parts, so only penet's are replayed."""
        parts = type(self), type(self.network.head), type(self.loss)
        is_ours = all(part.__module__.startswith("penet.") for part in parts)
        is_scaled = self.trainer.precision == "16-mixed"  # its gradients would be taken before the loss is scaled
        if self.device.type == "cuda" and is_ours and not is_scaled:
            state = [p.requires_grad for p in self.parameters()] + [layer.training for layer in self.network.modules()]
            if not self._replayed or self._replayed[0] != state:  # a callback may unfreeze layers between epochs
                self._replayed = state, ReplayedLoss(self.network, self.loss_terms)

    def training_step(self, batch: Any) -> Tensor:
        if self._replayed:
            loss, terms = self._replayed[1](batch)
        else:
            terms = self.loss_terms(self(batch.images), batch)
            loss = torch.stack(list(terms.values())).sum()
        if self.is_logged(self.global_step + 1):  # logging takes longer than a small network's whole step on a GPU
            self.log("train/loss", loss, prog_bar=bool(self.trainer.progress_bar_callback))  # a bar reads it each step
            self.log_dict({f"train/{name}_loss": term for name, term in terms.items()})
        return loss

    def is_logged(self, step: int) -> bool:
        """The first step is, so that callbacks find the metrics from the start."""
        interval = max(1, self.trainer.log_every_n_steps)  # type: ignore[attr-defined]
        return step == 1 or step % interval == 0 or step == self.trainer.max_steps

    def teardown(self, stage: str) -> None:
        self._replayed = None

    # Validation and testing

    def validation_step(self, photo: WholePhoto) -> Any:
        output = self.infer(photo)
        self._outputs[photo.image.id] = photo.image, output
        self._taxonomy = photo.taxonomy
        return output

    def test_step(self, photo: WholePhoto) -> Any:
        return self.validation_step(photo)

    def on_validation_epoch_end(self) -> None:
        self._report("val")
        if not self.trainer.sanity_checking:
            self._take_thresholds(self.metrics)

    def _take_thresholds(self, source: dict[str, Any]) -> None:
        self.threshold = source.get("threshold")
        self.thresholds = source.get("thresholds", {})

    def on_test_epoch_end(self) -> None:
        self._report("test")

    def _report(self, split: str) -> None:
        """Gathered by image id, since Lightning evens out the ranks' shares by repeating photos."""
        shares: list[Any] = [self._outputs] * self.trainer.world_size
        if self.trainer.world_size > 1:
            torch.distributed.all_gather_object(shares, self._outputs)
        self._outputs = {}
        pairs = dict(sorted((item for share in shares for item in share.items()), key=lambda item: item[0]))
        truth = LabelSet(self._taxonomy, tuple(image for image, _ in pairs.values()))
        self.metrics = self.score(truth, {number: output for number, (_, output) in pairs.items()})
        self.log_dict(figures(self.metrics, split), sync_dist=True)

    # Checkpoints

    def on_save_checkpoint(self, content: dict[str, Any]) -> None:
        """Every rank comes here, so all stop together."""
        finite = torch.stack([tensor.isfinite().all() for tensor in self.state_dict().values()]).all()
        if not self.trainer.strategy.reduce_boolean_decision(bool(finite)):
            raise UserError("Training diverged: the weights are no longer finite. Lower recipe.learning_rate.")
        if self._averaging:
            self._averaging.amend(content)
        content["penet"] = checkpoint.header(self.network, self.recipe, self.threshold, self.thresholds)

    def on_load_checkpoint(self, content: dict[str, Any]) -> None:
        checkpoint.migrate(content, "The checkpoint")
        self._take_thresholds(content["penet"])
