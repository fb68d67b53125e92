"""Training crops for CPEN and FPEN: where they are taken, at what zoom, and with which targets."""

import numpy as np

from penet.core.arrays import Floats, Pixels
from penet.core.boxes import Boxes, areas, centres
from penet.core.labelled import ANY_CLASS, LabelledImage, LabelSet
from penet.data_modules.stream import CropDataset, Held, Window, crops_from
from penet.detection.batches import CropBatch
from penet.detection.chips import cluster_chips
from penet.detection.mrm import CopyPaste
from penet.detection.recipe import SamplingRecipe
from penet.detection.scale import box_sizes
from penet.detection.spec import Spec
from penet.detection.stages import SUITED
from penet.detection.targets import draw_targets

ANYWHERE = 0.12  # the share of crops that are not aimed at an object
OVERVIEW = 0.12  # the share of FPEN's crops at the overview's zoom
REHEARSED = (0.25, 0.5)  # the least and the most share of crops from the earlier set of a fine-tuned network
DROPPED = 0.5  # crops there that are aimed at the classes that it drops, for each that is aimed at one that it keeps
LEAST_SHOWN = 0.5  # an object with less than this share in the crop becomes an ignored region


class Crops(CropDataset):
    """Crops are aimed at objects, rare classes first."""

    def __init__(
        self,
        labels: LabelSet,
        spec: Spec,
        recipe: SamplingRecipe,
        seed: tuple[int, ...],
        copy_paste: CopyPaste | None = None,
        rehearsal: tuple[LabelledImage, ...] = (),
    ) -> None:
        self.recipe = recipe
        self.copy_paste = copy_paste
        self.channels = spec.channels
        self._classes = len(labels.taxonomy)
        self._rehearsed = {image.id for image in rehearsal}
        images = labels.images + rehearsal
        counts = np.bincount(np.concatenate([image.boxes.labels for image in images]))
        self.appeal = np.maximum(counts, 1.0) ** -recipe.balance
        if (dropped := (self.appeal * counts)[self._classes :].sum()) > 0:
            kept = sum(self.appeal[i.boxes.labels[i.boxes.labels < self._classes]].sum() for i in rehearsal)
            self.appeal[self._classes :] *= min(1, DROPPED * kept / dropped)
        old = min(max(len(rehearsal) / len(images), REHEARSED[0]), REHEARSED[1])
        shares = [(labels.images, 1 - old), (rehearsal, old)]
        odds = np.concatenate([share * self._odds(part, spec) for part, share in shares if part])
        super().__init__(images, odds, spec, seed)

    def _odds(self, images: tuple[LabelledImage, ...], spec: Spec) -> Floats:
        """How often each photo is held, for one crop from all of them."""
        wealth = np.array([self.appeal[image.boxes.labels].sum() for image in images])
        wealth = wealth if images[0].id in self._rehearsed else np.sqrt(wealth)  # a short run must see what it keeps
        odds = (1 - ANYWHERE) * wealth / wealth.sum() + ANYWHERE / len(wealth)
        return np.asarray(odds / (odds @ [crops_from(image, spec) for image in images]))

    def prepare(self, image: LabelledImage, photo: Pixels, rng: np.random.Generator) -> Held:
        # Pasted objects draw no crops to themselves: the real ones would be seen less.
        appeal = np.cumsum(self.appeal[image.boxes.labels])
        if self.copy_paste and image.id not in self._rehearsed:
            image, photo = self.copy_paste(image, photo, rng)
        return Held(image, photo, appeal)

    def sample(self, held: Held, rng: np.random.Generator) -> CropBatch[np.ndarray]:
        pixels, objects, ignored = self.cut(held, rng)
        if self.spec.network == "cpen":
            objects = cluster_chips(objects.xyxy, self.spec, self.recipe.cluster, self.recipe.merge_share)
            ignored = Boxes.of(ignored.xyxy, ANY_CLASS)
        targets = draw_targets(objects, ignored, self.channels, len(pixels), self.spec.stride, not self.spec.voting)
        return CropBatch(pixels, *targets)

    def cut(self, held: Held, rng: np.random.Generator) -> tuple[Pixels, Boxes, Boxes]:
        """One crop, grey where the photo is smaller, with its objects and its ignored regions."""
        side = self.spec.scale.crop
        image = held.image
        regions = image.regions
        window = Window.at(held, *self._aim(held, rng), side, rng.random() < 0.5)
        corners = regions.xyxy.reshape(-1, 2, 2) * window.gain + window.shift
        whole = np.sort(corners, axis=1).reshape(-1, 4)
        xyxy = np.minimum(np.maximum(whole, 0), window.size * 2)
        # Objects of a class that fine-tuning drops still draw crops, as they are the hardest background.
        shown = areas(xyxy) * (regions.labels < self._classes)
        taught = (shown > 0) & (shown >= LEAST_SHOWN * areas(whole))
        taught[len(image.boxes) :] = False
        left = (shown > 0) & ~taught
        # CPEN has no map for each class: to ignore one class throughout would be to ignore all the background.
        unlabelled = image.unlabelled if self.spec.network == "fpen" else ()
        throughout = np.tile([0.0, 0, side, side], (len(unlabelled), 1))
        ignored = Boxes(np.vstack([xyxy[left], throughout]), np.array([*regions.labels[left], *unlabelled], int))
        return window.cut(held.photo, side), Boxes(xyxy[taught], regions.labels[taught]), ignored

    def _aim(self, held: Held, rng: np.random.Generator) -> tuple[Floats, float]:
        """A crop's middle and its zoom."""
        spec = self.spec
        zoom = spec.scale.overview if rng.random() < OVERVIEW else spec.zoom
        jitter = self.recipe.zoom_jitter ** rng.uniform(-1, 1)
        if not len(held.extra) or rng.random() < ANYWHERE:
            return rng.uniform(0, held.image.size, 2), zoom * jitter
        target = held.image.boxes.xyxy[held.extra.searchsorted(rng.random() * held.extra[-1])]
        if spec.network == "fpen" and spec.voting:  # a larger object is taught at the looks that will have to find it
            octaves = np.log2(box_sizes(target) * spec.zoom / (SUITED * spec.scale.crop))
            level = int(octaves + rng.uniform(0, 2))
            zoom = spec.zoom / 2**level if level > 0 else zoom
        zoom *= jitter
        return centres(target) + rng.uniform(-0.4, 0.4, 2) * spec.scale.crop / zoom, zoom
