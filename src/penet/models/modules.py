"""CPEN and FPEN, one network and one loss applied to clusters and to objects; and the road segmenter."""

from typing import Any, NamedTuple

import numpy as np
from torch import Tensor
from torch.nn import functional

from penet.core.arrays import Floats, Ints, Mask
from penet.core.boxes import Boxes
from penet.core.labelled import LabelSet
from penet.detection.batches import RoadBatch, WholePhoto
from penet.detection.stages import CHIP_SCORE, InferenceConfig, detect_objects, find_clusters
from penet.detection.thresholds import general_threshold
from penet.evaluation import coco, coverage, road
from penet.evaluation.counts import CAUTION, Tally
from penet.models.base import CenterModule
from penet.models.head import HeadOutput


class Prediction(NamedTuple):
    """One photo's boxes, best first, in the pixels of its labels. Lightning cannot collect `Boxes`, which is frozen."""

    name: str
    xyxy: Floats
    labels: Ints  # into the module's `spec.taxonomy`
    scores: Floats


class CPEN(CenterModule):
    """The paper's coarse network, which finds clusters in the overview. Validation also chooses its chip score."""

    kind = "cpen"
    monitor = coverage.MONITOR

    def infer(self, photo: WholePhoto) -> Boxes:
        least = min(coverage.CHIP_SCORES) if self.spec.fitted else CHIP_SCORE[False]
        return find_clusters(self.network.runnable(), photo.pixels, photo.image.size, least)

    def score(self, truth: LabelSet, outputs: dict[int, Boxes]) -> dict[str, Any]:
        windows = {image.id: coverage.windows(self.spec, image, outputs[image.id]) for image in truth.images}
        chosen = {"threshold": coverage.best_chip_score(self.spec, truth, outputs)} if self.spec.fitted else {}
        return coverage.score(truth, windows) | chosen

    def predict_step(self, photo: WholePhoto) -> Prediction:
        """The windows in which FPEN would look."""
        windows = coverage.windows(self.spec, photo.image, self.infer(photo), self.threshold)
        return Prediction(photo.image.name, windows, np.zeros(len(windows), int), np.ones(len(windows)))


class FPEN(CenterModule):
    """The paper's fine network, which finds objects in chips and in the overview. Alone, it looks everywhere."""

    kind = "fpen"
    monitor = coco.MONITOR

    def infer(self, photo: WholePhoto) -> Boxes:
        """With the labels of the photo's own set, whose classes may be in another order."""
        return self.spec.taxonomy.translation(photo.taxonomy, "This FPEN")(self._detect(photo))

    def score(self, truth: LabelSet, outputs: dict[int, Boxes]) -> dict[str, Any]:
        metrics = coco.score(truth, outputs)
        otherwise = np.full(len(truth.taxonomy), general_threshold(metrics["threshold"]))
        return metrics | {"thresholds": Tally(truth, outputs).thresholds(otherwise, CAUTION)}

    def predict_step(self, photo: WholePhoto) -> Prediction:
        boxes = self._detect(photo)
        return Prediction(photo.image.name, boxes.xyxy, boxes.labels, boxes.confidence)

    def _detect(self, photo: WholePhoto) -> Boxes:
        return detect_objects(self.network.runnable(), photo.pixels, photo.image.size, InferenceConfig())


class RoadSegmenter(CenterModule):
    """The same network, whose one heat map says where the road is."""

    kind = "road"
    monitor = road.MONITOR

    def loss_terms(self, output: HeadOutput, batch: RoadBatch[Tensor]) -> dict[str, Tensor]:
        return {"road": functional.binary_cross_entropy_with_logits(output.logits[..., 0], batch.road, batch.weight)}

    def infer(self, photo: WholePhoto) -> list[int]:
        """Pixels of road that are found and that are missed, and those wrongly taken for road."""
        assert photo.road
        is_road, is_other = photo.road
        found = self.predict_step(photo)
        return [int((found & is_road).sum()), int((~found & is_road).sum()), int((found & is_other).sum())]

    def score(self, truth: LabelSet, outputs: dict[int, list[int]]) -> dict[str, Any]:
        return road.score(truth, outputs)

    def predict_step(self, photo: WholePhoto) -> Mask:
        return np.asarray(self.network.heat_maps(photo.pixels)[..., 0] > 0.5)
