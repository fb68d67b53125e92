"""How well `penet labels` brings the cameras onto the cloud, on two real flights.

    python benchmarks/misfit.py $DATA [--shifts 6]

Office park: the cloud, which has no colour, is moved with its marks by up to 3 m in a random direction. The labels are
compared with those of the unmoved survey. Beach: the cloud is from another run than ODM's poses. The labels are
compared with the four loose boxes of cars.json, also with the photos as their own cameras, and with no colours.
"""

import argparse
import json
import tempfile
from pathlib import Path

import laspy
import numpy as np

from penet.core.boxes import iou
from penet.core.errors import UserError
from penet.core.settings import defaults
from penet.survey.labelling.comparison import match
from penet.survey.labelling.pipeline import label_survey
from penet.survey.labelling.settings import Survey


def label(folder, cameras, **changes):
    files = {"cameras": folder / cameras, "cloud": folder / "cloud.laz", "images": folder / "images"}
    return label_survey(Survey(**defaults("survey") | files | changes))


def moves(labelling):
    return " ".join(note for note in labelling.notes if "cameras" in note)


def office_park(folder, scratch, count):
    reference = label(folder, "sparse", objects=folder / "cars.geojson")
    print(f"office park, unmoved: {moves(reference) or 'left alone'}")
    rng = np.random.default_rng(0)
    for length in np.linspace(3, 0, count, endpoint=False):
        shift = rng.normal(size=3)
        shift *= length / np.linalg.norm(shift)
        cloud = laspy.read(folder / "cloud.laz")
        cloud.xyz = cloud.xyz + shift
        cloud.write(scratch / "moved.las")
        marks = json.loads((folder / "cars.geojson").read_text())
        for geometry in (feature["geometry"] for feature in marks["features"]):
            geometry["coordinates"] = (geometry["coordinates"] + shift[:2]).tolist()
        (scratch / "moved.geojson").write_text(json.dumps(marks))
        moved = label(folder, "sparse", cloud=scratch / "moved.las", objects=scratch / "moved.geojson")
        score = np.mean([one.iou for one in match(reference.labels, moved.labels)])
        print(f"office park, moved by {shift.round(2)}: IoU {score:.3f}. {moves(moved)}")


def beach(folder, scratch):
    laspy.convert(laspy.read(folder / "cloud.laz"), point_format_id=0).write(scratch / "grey.las")
    for cameras in ("odm", "images"):
        for cloud in (folder / "cloud.laz", scratch / "grey.las"):
            try:
                labelling = label(folder, cameras, cloud=cloud, objects=folder / "marks.csv")
            except UserError as error:
                print(f"beach, {cameras}, {cloud.name}: refused. {error}")
                continue
            made = {
                (image.name, id_): xyxy
                for image in labelling.labels.images
                for id_, xyxy in zip(image.objects, image.regions.xyxy, strict=True)
            }
            rows = json.loads((folder / "cars.json").read_text())
            scores = [iou(np.array(row["xyxy"]), made.get((row["image"], row["id"]), np.zeros(4))) for row in rows]
            print(
                f"beach, {cameras}, {cloud.name}: IoU {np.mean(scores):.3f} {np.round(scores, 2)}. {moves(labelling)}"
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--shifts", type=int, default=6)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        beach(arguments.data / "surveys/beach", Path(scratch))
        office_park(arguments.data / "surveys/office-park", Path(scratch), arguments.shifts)
