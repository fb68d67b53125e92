"""`penet labels`."""

from pathlib import Path

from penet.core.files import OutputFolder, write_json, write_text
from penet.core.settings import UserPath
from penet.core.terminal import console
from penet.survey.settings import Survey


class Settings(Survey):
    out: UserPath | None


def run(settings: Settings) -> Path:
    from penet.formats import coco
    from penet.reports.labels import labels_report
    from penet.survey.labelling import label_survey

    out = OutputFolder.claim(settings.out, "labels")
    labelling = label_survey(settings)
    report = labels_report(labelling, settings.method)
    folder = out.create()
    write_json(folder / "annotations.json", coco.to_file(labelling.labels, settings.images, folder))
    write_text(folder / "report.html", report)
    console.print(f"{labelling.summary()}\nLabels: {folder / 'annotations.json'}\nReport: {folder / 'report.html'}")
    return folder
