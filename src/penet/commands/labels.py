"""`penet labels`."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import BeforeValidator, Field

from penet.core.files import write_json
from penet.core.output import OutputFolder
from penet.core.settings import UserPath, between_commas
from penet.core.terminal import console
from penet.datasets.railway import SplitSurvey

if TYPE_CHECKING:
    from penet.survey.labelling.pipeline import Labelling


class Settings(SplitSurvey):
    formats: Annotated[frozenset[Literal["coco", "yolo", "voc"]], BeforeValidator(between_commas)]
    orthophoto: UserPath | None
    tile: Annotated[int, Field(ge=64, le=16384)]
    out: UserPath | None


def run(settings: Settings, out: OutputFolder) -> None:
    from penet.datasets.export import Exporter
    from penet.reports.labels import write_results
    from penet.survey.labelling import edits

    points = out.path / edits.FOLDER
    labelling = settings.label([points] if points.is_dir() else [])
    with out.updating(spared=[outcome.edit for outcome in labelling.outcomes if outcome.edit]) as scratch:
        if settings.orthophoto:
            _write_tiles(labelling, settings, settings.orthophoto, scratch / "orthophoto")
        with ThreadPoolExecutor(1) as pool:  # the report mostly waits for photos to decode
            report = pool.submit(write_results, labelling, settings, scratch, out.path)
            _write_points(labelling, scratch / edits.FOLDER)
            Exporter(labelling.labels, scratch, out.path).write(sorted(settings.formats))
            report.result()
    console.print(f"{labelling.summary()}\nLabels: {out.path / 'annotations.json'}\nReport: {out.path / 'report.html'}")


def _write_points(labelling: Labelling, folder: Path) -> None:
    """Not of the objects that the user has corrected: their own file stands for those."""
    from penet.survey.labelling.edits import PointWriter, file_stem

    folder.mkdir()
    writer = PointWriter(labelling.frame)
    for outcome in labelling.outcomes:
        if outcome.quality and not outcome.edit:
            (folder / f"{file_stem(outcome.mark)}.laz").write_bytes(writer.encode(outcome.finding.points))


def _write_tiles(labelling: Labelling, settings: Settings, orthophoto: Path, folder: Path) -> None:
    from penet.datasets.export import Exporter
    from penet.datasets.splits import following_objects
    from penet.formats import coco
    from penet.survey.labelling.orthophoto import label_tiles

    labels = following_objects(label_tiles(labelling, orthophoto, settings.tile, folder / "images"))
    write_json(folder / "annotations.json", coco.to_file(labels, folder / "images", folder))
    Exporter(labels, folder, folder).write(sorted(settings.formats))
