"""`penet predict`."""

import hashlib
import sys
from typing import Annotated, Literal

from pydantic import BeforeValidator, PositiveInt

from penet.core.errors import UserError, some
from penet.core.files import write_json
from penet.core.launch import Launch
from penet.core.output import OutputFolder
from penet.core.settings import Share, UserPath, between_commas
from penet.core.terminal import console
from penet.inference.settings import DetectorOptions, DetectorSettings

_Format = Literal["auto", "coco", "yolo", "csv", "gpkg", "geojson", "pictures", "visdrone", "uavdt"]


class Settings(DetectorSettings):
    source: UserPath
    formats: Annotated[frozenset[_Format], BeforeValidator(between_commas)]
    show_score: Share | None
    every: PositiveInt
    out: UserPath | None


def run(settings: Settings, out: OutputFolder) -> None:
    from penet.core.labelled import LabelSet
    from penet.formats import coco
    from penet.inference.detector import Detector
    from penet.inference.job import Job
    from penet.inference.journal import Journal
    from penet.inference.outputs import is_map, worth_showing, write_formats
    from penet.inference.sources.files import list_files

    launch = Launch.detect("predict")
    folder, files, others = list_files(settings.source, out)
    many = len(files) > 1 or not next(iter(files)).lower().endswith((".jpg", ".jpeg", ".png"))
    detector = Detector.from_settings(settings, many)
    job = Job(detector, files, settings.every, _identity(settings), Journal(out))
    formats = settings.formats - {"auto", "coco"}
    has_map = any(map(is_map, job.sources))
    if formats & {"gpkg", "geojson"} and job.sources and not has_map:
        raise UserError(
            f"source={settings.source} is no map, so it gives no GIS layer. For photos, use `penet locate`."
        )
    results = job.run(launch)
    if launch.rank:
        return
    if results:
        least = detector.threshold if settings.show_score is None else settings.show_score
        images = tuple(image for images in results.values() for image in images)
        found = LabelSet(detector.taxonomy, images, threshold=least, held_out=detector.fpen.spec.held_out)
        formats |= {"gpkg"} if "auto" in settings.formats and any(map(is_map, results)) else set()
        shown = worth_showing(results, least)
        with out.updating() as scratch:
            write_json(scratch / "detections.json", coco.to_file(found, folder, out.path))
            write_formats(formats, results, shown, detector.taxonomy, scratch)
        job.tidy()
        count = sum(len(image.boxes) for images in shown.values() for image in images)
        earlier = f", {job.resumed} parts of them from the earlier run" * bool(job.resumed)
        console.print(
            f"{count} detections with a score of {least:.2f} or more in {len(found.images)} images{earlier}: "
            f"{out.path / 'detections.json'}"
        )
        if not settings.closer:
            console.print(_scales([image.closer or 1 for image in found.images]))
    if others:
        console.print(f"{len(others)} files were passed over, as they are no photo, video or map: {some(others)}.")
    _report(job.failures, bool(results))


def _scales(closers: list[float]) -> str:
    if not (others := sorted(closer for closer in closers if closer != 1)):
        return "Scale: as in training."
    span = " to ".join(dict.fromkeys(f"{closer:.2g}" for closer in (others[0], others[-1])))
    return (
        f"Scale: closer={span} was found for {len(others)} of {len(closers)} images. Set closer= to choose one for all."
    )


def _identity(settings: Settings) -> str:
    from importlib.metadata import version

    options = settings.model_dump(include={*DetectorOptions.model_fields, "every"})
    digest = hashlib.sha256(repr((version("penet"), options)).encode())
    for path in filter(None, (settings.fpen, settings.cpen)):
        digest.update(path.read_bytes())
    return digest.hexdigest()


def _report(failures: dict[str, str], others_done: bool) -> None:
    messages = list(failures.values())
    rest = " The other files are done." * others_done
    if len(messages) == 1:
        raise UserError(messages[0] + rest)
    if messages:
        print(*messages, sep="\n", file=sys.stderr)
        raise UserError(f"{len(messages)} files could not be read: {some(list(failures))}.{rest}")
