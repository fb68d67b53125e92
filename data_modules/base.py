"""The DataModule that serves every kind of data set."""

import math
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from lightning import LightningDataModule
from torch.utils.data import DataLoader

from penet.core.errors import UserError, repeats, some
from penet.core.images import zoomed
from penet.core.labelled import LabelledImage, LabelSet
from penet.core.parallel import cores
from penet.core.taxonomy import Taxonomy
from penet.data_modules.crops import Crops
from penet.data_modules.loaders import crop_loader, photo_loader
from penet.data_modules.photos import Photos, trainable, upright_labels
from penet.data_modules.stream import CropDataset
from penet.datasets.division import fingerprints
from penet.datasets.hierarchy import apply_hierarchy
from penet.datasets.joint import Joint, join
from penet.datasets.masks import coarse_mask, masks_for
from penet.datasets.overlap import apart_from
from penet.datasets.source import Source, Split
from penet.detection.mrm import CopyPaste
from penet.detection.recipe import NetworkName, Recipe, settle
from penet.detection.spec import Spec

BATCH_PIXELS = 2**19
MOST_WORKERS = 12


class DetectionDataModule(LightningDataModule):
    """Random crops to train one of the networks on, and whole photos to validate, test and predict on.

    Args:
        network: "fpen" or "cpen".
        recipe: The sizes, the sampling and the batch; by default `fast`.
        workers: Loader processes for each device; by default none on a CPU, where the network needs every core.
        seed: For the crops and their augmentation.
        parents: A YAML file with a class hierarchy, in place of the set's own.
        source: The data set.
    """

    def __init__(
        self,
        network: NetworkName,
        recipe: Recipe | None = None,
        workers: int | None = None,
        seed: int = 0,
        parents: str | Path | None = None,
        *,
        source: Source,
    ) -> None:
        super().__init__()
        self.network = network
        self.recipe = settle(recipe or Recipe.preset(), has_parents=bool(parents) or isinstance(source, Joint))
        self.workers = workers
        self.seed = seed
        self.parents = Path(parents) if parents else None
        self.source = source
        self.known: Taxonomy | None = None  # classes to keep, of a network that is fine-tuned
        self.rehearsal: tuple[LabelledImage, ...] = ()  # photos of that network's earlier set, to mix in
        self.copy_paste: CopyPaste | None = None

    def load(self, split: Split) -> LabelSet:
        """With upright photos. Fails now, not an hour into the run, if one is missing or of another shape."""
        labels = self.source.load_for_training(split)
        if repeated := repeats(image.id for image in labels.images):
            raise UserError(f"The {split} split has the image id {some(repeated)} more than once. Make each unique.")
        labels = join([LabelSet(self.known, ()), labels]) if self.known else labels
        taxonomy = apply_hierarchy(self.parents, labels.taxonomy) if self.parents else labels.taxonomy
        return replace(labels, taxonomy=taxonomy, images=tuple(map(upright_labels, labels.images)))

    @cached_property
    def train_set(self) -> LabelSet:
        """It shares no photo with `val_set`."""
        labels = self.load("train")
        labels = replace(labels, images=tuple(map(trainable, labels.images)))
        if any(len(image.boxes) for image in labels.images):
            labels = apart_from(labels, self.val_set)
        if not any(len(image.boxes) for image in labels.images):
            raise UserError("The training split has no boxes. Check data.root, or label more objects.")
        if labels.taxonomy.names != self.val_set.taxonomy.names:
            raise UserError("The train and val splits list different categories. Give both files the same list.")
        return labels

    @cached_property
    def val_set(self) -> LabelSet:
        labels = self.load("val")
        if not any(len(image.boxes) for image in labels.images):
            raise UserError("The val split has no boxes to validate on. Label more objects, or raise data.val_share.")
        return labels

    @cached_property
    def spec(self) -> Spec:
        """The network that suits the training boxes. Under a Trainer it becomes the module's own."""
        spec = Spec.fit(self.network, self.recipe, self.train_set, self.source.paper_chips)
        return replace(spec, held_out=fingerprints(self.val_set.images))

    @property
    def batch_size(self) -> int:
        return self.recipe.batch_size or min(max(BATCH_PIXELS // self.spec.scale.crop**2, 4), 32)

    def crops_in(self, labels: LabelSet) -> float:
        """How many crops have as many pixels as these photos at the network's zoom: an epoch's worth."""
        return sum(math.prod(zoomed(image.size, self.spec.zoom)) for image in labels.images) / self.spec.scale.crop**2

    def paste(self, pastes: int, masks: Path | None = None) -> CopyPaste:
        """Turn on MRM for the training crops. Every rank builds the same pool."""
        files = masks_for(self.train_set.images, masks) if masks else {}
        self.copy_paste = CopyPaste(self.train_set, self.spec.scale.zoom, pastes, partial(coarse_mask, files))
        return self.copy_paste

    def crops(self, seed: tuple[int, ...]) -> CropDataset:
        if self.recipe.mrm and self.network == "fpen" and not self.copy_paste:
            self.paste(self.recipe.pastes)
        return Crops(self.train_set, self.spec, self.recipe, seed, self.copy_paste, self.rehearsal)

    def photos(self, labels: LabelSet) -> Photos:
        return Photos(labels, self.spec.zoom)

    def setup(self, stage: str) -> None:
        """A module from a checkpoint has sizes of its own, which the crops and photos must follow."""
        spec: Spec | None = getattr(self.trainer and self.trainer.lightning_module, "spec", None)
        if spec is None:
            return
        if spec.network != self.network:
            raise UserError(f'The DataModule is for {self.network.upper()}. Make it with "{spec.network}".')
        if spec != vars(self).get("spec"):  # its val photos must stay out of training, and no others be scored
            self.source = self.source.following(spec.held_out)
            for name in ("train_set", "val_set"):
                vars(self).pop(name, None)
        if stage == "fit" and spec.network == "fpen" and spec.taxonomy.names != self.train_set.taxonomy.names:
            raise UserError("The module has other classes than the data. Make it from this DataModule's spec.")
        self.spec = spec

    def train_dataloader(self) -> DataLoader[Any]:
        """An epoch is a whole number of steps on every rank. A resumed run draws new crops."""
        trainer = self.trainer
        crops = self.crops((self.seed, trainer.global_step if trainer else 0))
        a_step = self.batch_size * (trainer.world_size * trainer.accumulate_grad_batches if trainer else 1)
        crops.length = a_step * math.ceil(self.crops_in(self.train_set) / a_step)
        return crop_loader(crops, self.batch_size, self._workers, self._on_gpu)

    def val_dataloader(self) -> DataLoader[Any]:
        return photo_loader(self.photos(self.val_set), self._workers)

    def test_dataloader(self) -> DataLoader[Any]:
        return photo_loader(self.photos(self.load("test")), self._workers)

    def predict_dataloader(self) -> DataLoader[Any]:
        """The val photos. For others there is `penet.Detector`."""
        return self.val_dataloader()

    @property
    def _on_gpu(self) -> bool:
        return self.trainer is not None and self.trainer.strategy.root_device.type == "cuda"

    @property
    def _workers(self) -> int:
        if self.workers is None and self.trainer and self._on_gpu:
            return min(MOST_WORKERS, max(1, cores() // self.trainer.num_devices - 1))
        return self.workers or 0
