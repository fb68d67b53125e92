"""A layer of marks as the truth for the detections on a map."""

from pathlib import Path

from penet.core.boxes import Boxes
from penet.core.errors import UserError, some
from penet.core.labelled import LabelledImage, LabelSet
from penet.core.settings import UserPath
from penet.core.terminal import console
from penet.datasets.division import fingerprints
from penet.datasets.source import Split
from penet.datasets.splits import TestShare, ValShare
from penet.formats import coco
from penet.survey.orthomosaic.settings import MapMarking


class LayerTruth(MapMarking):
    objects: UserPath | None
    orthophoto: UserPath | None
    val_share: ValShare
    test_share: TestShare

    def against(self, predictions: Path, split: Split | None, folder: Path) -> tuple[Split, LabelSet, dict[int, Boxes]]:
        """The split, its marks and its detections, on pieces of the map that are written into `folder`.

        With no `split` all marks count, unless the detector was trained on this very set: then only val does.
        """
        from penet.survey.orthomosaic.plan import Plan, tally
        from penet.survey.orthomosaic.scoring import in_pieces

        assert self.objects
        path = predictions / "detections.json" if predictions.is_dir() else predictions
        detections = coco.read_detections(path)
        image = self._map_in(detections, path)
        plan = Plan.make(self.orthophoto or image.path, self.objects, self, (self.val_share, self.test_share))
        marks = plan.marks
        if image.size != marks.grid.size:
            raise UserError(
                f"{path} is about a map of {image.size[0]}x{image.size[1]} pixels, which {plan.path} is not. "
                "Set orthophoto= to the map that was searched."
            )
        found = detections.taxonomy.translation(marks.taxonomy, str(path))(image.boxes).clipped(image.size)
        if not split and detections.held_out and set(detections.held_out) & set(fingerprints(plan.tiles(folder))):
            console.print("The detector was trained on these marks, so only val is scored; split=all scores all.")
            split = "val"
        split = split or "all"
        if split not in ("all", *plan.regions):
            raise UserError(f"The marks of {self.objects} are too few to have a {split} split. Use split=all.")
        truth, matched = in_pieces(plan, found, split, folder)
        lines = list(marks.notes)
        if not marks.usable.all():
            lines.append(f"Marks that are not scored: {tally(marks.reasons)}.")
        if outside := len(found) - sum(map(len, matched.values())):
            lines.append(
                f"{outside} of {len(found)} detections are outside the area of interest, and are not scored. "
                "If every object on the map is marked, set area=all."
                if self.area == "auto" and split == "all"
                else f"{outside} of {len(found)} detections are outside the area that is scored."
            )
        for line in lines:
            console.print(line)
        return split, truth, matched

    def _map_in(self, detections: LabelSet, path: Path) -> LabelledImage:
        images = list(detections.images)
        if self.orthophoto and len(images) > 1:
            same = [image for image in images if image.path.resolve() == self.orthophoto.resolve()]
            images = same or [image for image in images if image.path.name == self.orthophoto.name]
        if len(images) != 1:
            raise UserError(
                f"A layer scores one map, and {path} is about {some([i.name for i in detections.images]) or 'none'}. "
                "Choose one with orthophoto=, or join a map's tiles in a VRT before predicting."
            )
        if not self.orthophoto and not images[0].path.is_file():
            raise UserError(f"{path} is about {images[0].path}, which is not there. Give its place with orthophoto=.")
        return images[0]
