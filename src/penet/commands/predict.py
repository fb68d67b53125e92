"""`penet predict`."""

import hashlib
import sys
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import BeforeValidator, PositiveInt

from penet.core.errors import UserError, require_path, some
from penet.core.files import write_json, write_text
from penet.core.labelled import LabelSet
from penet.core.launch import Launch
from penet.core.output import OutputFolder
from penet.core.provenance import Provenance, provenance, write_provenance
from penet.core.settings import UserPath, between_commas
from penet.core.terminal import console, print_table
from penet.detection.thresholds import of_classes
from penet.formats import coco
from penet.formats.tables import table
from penet.inference import outputs
from penet.inference.counting import Counts
from penet.inference.detector import Detector
from penet.inference.job import Job
from penet.inference.journal import Journal
from penet.inference.settings import DetectorOptions, DetectorSettings
from penet.inference.sources.files import list_files

if TYPE_CHECKING:
    from penet.inference.map_outputs import MapOutputs

_Format = Literal["auto", "coco", "yolo", "csv", "gpkg", "geojson", "kml", "shp", "pictures", "visdrone", "uavdt"]
_AFTERWARDS = {"classes", "show_score"}  # they choose among the boxes, so a run with others need not detect again


class Settings(DetectorSettings):
    source: UserPath
    formats: Annotated[frozenset[_Format], BeforeValidator(between_commas)]
    zones: UserPath | None
    zone_field: str | None
    every: PositiveInt
    out: UserPath | None


def run(settings: Settings, out: OutputFolder) -> None:
    launch = Launch.detect("predict")
    folder, files, others = list_files(settings.source, out)
    if settings.zones:
        require_path(settings.zones, "zones")
    many = len(files) > 1 or not next(iter(files)).lower().endswith((".jpg", ".jpeg", ".png"))
    detector = Detector.from_settings(settings, many)
    record = provenance("predict", settings)
    job = Job(detector.changed(classes=None), files, settings.every, _identity(settings, record), Journal(out))
    maps = _map_outputs(settings, job)
    results = job.run(launch)
    if launch.rank:
        return
    if results:
        _write(settings, detector, results, maps, record, folder, out)
        job.tidy()
        if job.resumed:
            console.print(f"{job.resumed} parts of them are from the earlier run.")
        if not settings.closer:
            console.print(_scales(results))
    if others:
        console.print(f"{len(others)} files were passed over, as they are no photo, video or map: {some(others)}.")
    _report(job.failures, bool(results))


def _map_outputs(settings: Settings, job: Job) -> MapOutputs | None:
    maps: list[Any] = list(filter(outputs.is_map, job.sources))
    if maps:
        from penet.inference.map_outputs import MapOutputs  # photos need none of its libraries

        return MapOutputs(maps, settings.formats, settings.zones, settings.zone_field)
    if job.sources and (settings.zones or settings.formats & {"gpkg", "geojson", "kml", "shp"}):
        lack = "has no zones" if settings.zones else "gives no GIS layer"
        raise UserError(f"source={settings.source} is no map, so it {lack}. For photos, use `penet locate`.")
    return None


def _write(
    settings: Settings,
    detector: Detector,
    results: outputs.Results,
    maps: MapOutputs | None,
    record: Provenance,
    folder: Path,
    out: OutputFolder,
) -> None:
    """Classes are left out last, so that those that stay have the counts that they would have among all."""
    taxonomy = replace(detector.taxonomy, scored=tuple((detector.wanted & detector.taxonomy.scored).tolist()))
    shown = outputs.worth_showing(results, detector.least)
    shown = outputs.selected(shown, lambda boxes: boxes[detector.wanted[boxes.labels]])
    results = outputs.selected(results, lambda boxes: of_classes(boxes, detector.wanted, detector.least))
    counts = Counts.of_images([image for images in shown.values() for image in images], taxonomy)
    totals = counts.totals(detector.thresholds)
    found = LabelSet(
        taxonomy,
        tuple(image for images in results.values() for image in images),
        threshold=detector.threshold,
        thresholds={name: detector.thresholds[name] for name in counts.classes},
        held_out=detector.fpen.spec.held_out,
        provenance=record,
    )
    on_maps = outputs.maps_in(shown)
    maps = maps if on_maps else None  # they may all have failed
    by_zone = maps and maps.count(on_maps, taxonomy)
    with out.updating() as scratch:
        write_json(scratch / "detections.json", coco.to_file(found, folder, out.path))
        write_provenance(scratch, record)
        counts.write(scratch / "counts.csv")
        write_text(scratch / "totals.csv", table(totals, totals[0]))
        outputs.write_formats(settings.formats, results, shown, taxonomy, scratch)
        if "csv" in settings.formats:
            outputs.write_csv(shown, taxonomy, maps, scratch / "detections.csv")
        if maps:
            maps.write(on_maps, taxonomy, record, scratch)
        if by_zone:
            by_zone.write(scratch / "zones.csv")
    for own, name in ((counts, "counts.csv"), (by_zone, "zones.csv")):
        if own and (own is by_zone or len(own.places) > 1):
            own.show(out.path / name)
            console.print()
    print_table(sorted(totals, key=lambda row: -row["count"]), out.path / "totals.csv")
    console.print(f"\n{counts.table.sum()} detections in {len(found.images)} images: {out.path / 'detections.json'}")
    if (page := out.path / "report.html").name in out.written():
        console.print(f"Map: {page}")


def _scales(results: outputs.Results) -> str:
    closers = [image.closer or 1 for images in results.values() for image in images]
    is_matched = all(getattr(source, "is_matched", False) for source in results)
    how = "follows from the ground resolution" if is_matched else "was found"
    if not (others := sorted(closer for closer in closers if closer != 1)):
        return "Scale: as in training."
    span = " to ".join(dict.fromkeys(f"{closer:.2g}" for closer in (others[0], others[-1])))
    return f"Scale: closer={span} {how} for {len(others)} of {len(closers)} images. Set closer= to choose one for all."


def _identity(settings: Settings, record: Provenance) -> str:
    options = settings.model_dump(include={*DetectorOptions.model_fields, "every"} - _AFTERWARDS)
    weights = [file["sha256"] for file in record["checkpoints"].values()]
    return hashlib.sha256(repr((record["penet"], options, weights)).encode()).hexdigest()


def _report(failures: dict[str, str], others_done: bool) -> None:
    messages = list(failures.values())
    rest = " The other files are done." * others_done
    if len(messages) == 1:
        raise UserError(messages[0] + rest)
    if messages:
        print(*messages, sep="\n", file=sys.stderr)
        raise UserError(f"{len(messages)} files could not be read: {some(list(failures))}.{rest}")
