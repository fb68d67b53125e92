"""The report of `penet labels`: what became of each mark, and the boxes on the photos."""

from penet.core.labelled import LabelledImage
from penet.core.taxonomy import Taxonomy
from penet.reports import pages
from penet.survey.labelling import Labelling

MOST_PHOTOS = 48


def labels_report(labelling: Labelling, method: str) -> str:
    labelled = [image for image in labelling.labels.images if image.objects]
    return pages.render(
        "labels.html",
        summary=labelling.summary().splitlines(),
        method=method,
        outcomes=sorted(labelling.outcomes, key=lambda outcome: outcome.problem is None),
        labelled=len(labelled),
        pictures=[_picture(image, labelling.labels.taxonomy) for image in pages.spread(labelled, MOST_PHOTOS)],
    )


def _picture(image: LabelledImage, taxonomy: Taxonomy) -> pages.Picture:
    labels, count = image.regions.labels, len(image.boxes)
    texts = [f"{taxonomy.names[label]} {id_}" for label, id_ in zip(labels, image.objects, strict=True)]
    drawn = pages.shapes(image.ignored, "ignored", texts[count:]) + pages.shapes(image.boxes, "true", texts[:count])
    return pages.picture(image, drawn)
