"""`penet compare-labels`."""

import glob
from pathlib import Path

from penet.core.errors import UserError
from penet.core.files import write_json, write_text
from penet.core.output import OutputFolder
from penet.core.provenance import provenance, write_provenance
from penet.core.settings import Share, UserPath
from penet.core.terminal import console, print_table
from penet.survey.labelling.settings import Survey


class Settings(Survey):
    variants: str
    threshold: Share
    out: UserPath | None


def run(settings: Settings, out: OutputFolder) -> None:
    from penet.formats.tables import table
    from penet.reports import comparison as reports
    from penet.survey.labelling.comparison import figures, match
    from penet.survey.labelling.pipeline import label_survey

    paths = _clouds(settings.variants)
    reference = label_survey(settings)
    results, matches = {"reference": figures(reference, [], settings.threshold)}, {}
    for path in paths:
        labelling = label_survey(settings.model_copy(update={"cloud": path, "edited": None}), may_be_empty=True)
        name = str(path) if [other.name for other in paths].count(path.name) > 1 else path.name
        name = f"./{name}" if name in results else name
        matches[name] = match(reference.labels, labelling.labels)
        results[name] = figures(labelling, matches[name], settings.threshold)
    rows = [
        {"cloud": cloud, "class": name, **row} for cloud, classes in results.items() for name, row in classes.items()
    ]
    record = provenance("compare-labels", settings)
    with out.updating() as scratch:
        write_provenance(scratch, record)
        metrics = {"threshold": settings.threshold, "clouds": results, "provenance": record}
        write_json(scratch / "metrics.json", metrics, indent=2)
        write_text(
            scratch / "under_threshold.csv", table(reports.weak_rows(matches, settings.threshold), reports.COLUMNS)
        )
        write_text(scratch / "report.html", reports.comparison_report(rows, matches, settings.threshold, record))
    print_table(rows)
    console.print(f"Report: {out.path / 'report.html'}")


def _clouds(variants: str) -> list[Path]:
    """One path, or paths and patterns between commas."""
    paths = []
    for word in [variants] if Path(variants).expanduser().exists() else variants.strip("[]").split(","):
        path = Path(word.strip()).expanduser()
        if not (found := [path] if path.exists() else sorted(map(Path, glob.glob(str(path))))):  # noqa: PTH207
            raise UserError(f"variants: {word} does not exist. Give clouds between commas, or a pattern like '*.laz'.")
        paths += found
    return list(dict.fromkeys(paths))
