"""`penet labels`."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import BeforeValidator

from penet.core.errors import UserError
from penet.core.files import write_json
from penet.core.output import OutputFolder
from penet.core.provenance import Provenance, provenance, write_provenance
from penet.core.settings import UserPath, between_commas
from penet.core.terminal import console
from penet.datasets.railway import SplitSurvey
from penet.survey.orthomosaic.settings import MapMarking

if TYPE_CHECKING:
    from penet.survey.labelling.pipeline import Labelling


class Settings(SplitSurvey, MapMarking):
    # An orthophoto does without these two. `run` sees to it that a survey has them.
    cameras: UserPath | None  # type: ignore[assignment]
    cloud: UserPath | None  # type: ignore[assignment]
    formats: Annotated[frozenset[Literal["coco", "yolo", "voc"]], BeforeValidator(between_commas)]
    orthophoto: UserPath | None
    out: UserPath | None


def run(settings: Settings, out: OutputFolder) -> None:
    record = provenance("labels", settings)
    if settings.cameras and settings.cloud:
        summary = _label_survey(settings, record, out)
    elif settings.orthophoto and not (settings.cameras or settings.cloud or settings.images):
        summary = _label_map(settings, settings.orthophoto, record, out)
    else:
        missing = [name for name in ("cameras", "cloud") if not getattr(settings, name)]
        raise UserError(
            f"{', '.join(missing)} must be given to label photos, as in {missing[0]}=... "
            "To label a map, give only orthophoto= and objects=. See --help."
        )
    console.print(f"{summary}\nLabels: {out.path / 'annotations.json'}\nReport: {out.path / 'report.html'}")


def _label_map(settings: Settings, orthophoto: Path, record: Provenance, out: OutputFolder) -> str:
    from penet.datasets.export import Exporter
    from penet.formats import coco
    from penet.reports.tiles import write_map_results
    from penet.survey.orthomosaic.plan import Plan
    from penet.survey.orthomosaic.tiles import label_map

    plan = Plan.make(orthophoto, settings.objects, settings, (settings.val_share, settings.test_share))
    with out.updating() as scratch:
        labelling = label_map(plan, scratch / "images")
        content = coco.to_file(replace(labelling.labels, provenance=record), out.path / "images", out.path)
        write_json(scratch / "annotations.json", content)
        Exporter(labelling.labels, scratch, scratch, is_own=True).write(sorted(settings.formats))
        write_map_results(labelling, scratch, record)
        write_provenance(scratch, record)
    return labelling.summary()


def _label_survey(settings: Settings, record: Provenance, out: OutputFolder) -> str:
    from penet.datasets.export import Exporter
    from penet.reports.labels import write_results
    from penet.survey.cameras import colmap
    from penet.survey.labelling import edits

    if settings.size or settings.area != "auto":
        raise UserError("size= and area= are for an orthophoto with no cameras or cloud. Leave them out.")
    points = out.path / edits.FOLDER
    labelling = settings.label([points] if points.is_dir() else [])
    labelling = replace(labelling, labels=replace(labelling.labels, provenance=record))
    with out.updating(spared=[outcome.edit for outcome in labelling.outcomes if outcome.edit]) as scratch:
        if settings.orthophoto:
            _write_tiles(labelling, settings, settings.orthophoto, scratch / "orthophoto")
        with ThreadPoolExecutor(1) as pool:  # the report mostly waits for photos to decode
            report = pool.submit(write_results, labelling, settings, scratch, out.path, settings.orthophoto, record)
            _write_points(labelling, scratch / edits.FOLDER)
            Exporter(labelling.labels, scratch, out.path).write(sorted(settings.formats))
            report.result()
        if labelling.site.photos:
            colmap.write(scratch / "cameras", labelling.cameras, labelling.site.ties, labelling.frame)
        write_provenance(scratch, record)
    return labelling.summary()


def _write_points(labelling: Labelling, folder: Path) -> None:
    """Not of the objects that the user has corrected: their own file stands for those."""
    from penet.survey.labelling.edits import PointWriter, file_stem

    folder.mkdir()
    writer = PointWriter(labelling.frame)
    for outcome in labelling.outcomes:
        if outcome.made == "cloud" and not outcome.edit:
            (folder / f"{file_stem(outcome.mark)}.laz").write_bytes(writer.encode(outcome.finding.points))


def _write_tiles(labelling: Labelling, settings: Settings, orthophoto: Path, folder: Path) -> None:
    from penet.datasets.export import Exporter
    from penet.datasets.splits import following_objects
    from penet.formats import coco
    from penet.survey.labelling.orthophoto import label_tiles

    labels = following_objects(label_tiles(labelling, orthophoto, settings.tile, folder / "images"))
    write_json(folder / "annotations.json", coco.to_file(labels, folder / "images", folder))
    Exporter(labels, folder, folder).write(sorted(settings.formats))
