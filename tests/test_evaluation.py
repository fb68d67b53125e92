import json
from dataclasses import replace

import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from penet import config
from penet.core.boxes import Boxes
from penet.core.labelled import LabelledImage, LabelSet
from penet.core.taxonomy import Taxonomy
from penet.datasets.visdrone import VisDrone
from penet.evaluation import coco as protocol
from penet.evaluation import coverage
from penet.formats import coco


def random_boxes(rng, count):
    corners = rng.uniform(0, 300, (count, 2))
    return Boxes(np.hstack([corners, corners + rng.uniform(5, 120, (count, 2))]), rng.integers(2, size=count))


@pytest.mark.parametrize("seed", range(3))
def test_scores_equal_pycocotools_with_crowds_and_over_500_detections(seed):
    rng = np.random.default_rng(seed)
    images = [LabelledImage(n, str(n), None, (420, 420), random_boxes(rng, 25), random_boxes(rng, 3)) for n in range(4)]
    truth, found = LabelSet(Taxonomy.flat("abc"), tuple(images)), {}
    for image in images[:3]:
        near = replace(image.boxes, xyxy=image.boxes.xyxy + rng.uniform(-2, 2, (25, 4)))
        boxes = Boxes.concatenate([near, random_boxes(rng, 1100 if image.id == 0 else 30)])
        found[image.id] = replace(boxes, scores=rng.random(len(boxes)).round(2))
    labels = COCO()
    labels.dataset = coco.to_dict(truth, 12)
    labels.createIndex()
    results = replace(truth, images=tuple(replace(i, boxes=found[i.id], ignored=Boxes.empty()) for i in images[:3]))
    reference = COCOeval(labels, labels.loadRes(coco.to_dict(results, 12)["annotations"]), "bbox")
    reference.params.maxDets = [1, 10, 500]
    reference.evaluate()
    reference.accumulate()
    precision, metrics = 100 * reference.eval["precision"][:, :, :2, :, -1], protocol.score(truth, found)
    expected = [precision[..., 0].mean(), precision[0, ..., 0].mean(), precision[5, ..., 0].mean()]
    assert [metrics[name] for name in ("AP", "AP50", "AP75")] == pytest.approx(expected, abs=1e-3)
    assert metrics["AP_medium"] == pytest.approx(precision[..., 2].mean(), abs=1e-3)
    assert metrics["classes"]["c"]["AP"] is None


def test_coverage_weighs_objects_held_against_area_taken():
    boxes = Boxes(np.array([[0.0, 0, 9, 9], [45, 0, 60, 9]]), np.zeros(2, int))
    truth = LabelSet(Taxonomy.flat("a"), (LabelledImage(1, "a", None, (100, 100), boxes),))
    metrics = coverage.score(truth, {1: np.array([[0.0, 0, 50, 50], [0, 0, 50, 50]])})
    assert (metrics["coverage"], metrics["area"], metrics["gain"]) == (50, 25, 25)


@pytest.fixture
def perfect(squares):
    """detections.json for the val squares, with image and category ids of its own."""
    content = coco.to_dict(config.option(VisDrone, "data", "visdrone", root=squares).load("val"))
    for record in content["images"] + content["categories"]:
        record["id"] += 50
    for record in content["annotations"]:
        record.update(score=0.9, image_id=record["image_id"] + 50, category_id=record["category_id"] + 50)
    return content


@pytest.fixture
def words(squares, tmp_path):
    def with_predictions(content):
        (tmp_path / "predictions.json").write_text(json.dumps(content))
        return "evaluate", f"data.root={squares}", f"predictions={tmp_path / 'predictions.json'}"

    return with_predictions


def as_results(content, category_shift=0):
    return [
        r | {"image_id": r["image_id"] - 50, "category_id": r["category_id"] - 50 + category_shift}
        for r in content["annotations"]
    ]


def on_half_size_copies(content):
    images = [image | {"width": 195, "height": 125} for image in content["images"]]
    boxes = [record | {"bbox": [value / 2 for value in record["bbox"]]} for record in content["annotations"]]
    return content | {"images": images, "annotations": boxes}


@pytest.mark.parametrize(
    ("form", "expected"), [(dict, 100), (on_half_size_copies, 100), (as_results, 100), (lambda content: [], 0)]
)
def test_each_form_of_predictions_is_scored(penet, load, perfect, words, tmp_path, form, expected):
    metrics = load(penet(*words(form(perfect)), out=tmp_path / "out") / "metrics.json")
    assert (metrics["protocol"], metrics["AP"], metrics["AP50"], metrics["AP75"]) == ("coco", *[expected] * 3)
    assert "pedestrian" in (tmp_path / "out/report.html").read_text()


def test_a_folder_of_result_files_is_scored(penet, load, squares, tmp_path):
    (tmp_path / "results").mkdir()
    for path in (squares / "VisDrone2019-DET-val/annotations").iterdir():
        (tmp_path / "results" / path.name).write_text(path.read_text().split("\n", 1)[1])
    out = penet("evaluate", f"data.root={squares}", f"predictions={tmp_path / 'results'}", out=tmp_path / "out")
    assert load(out / "metrics.json")["AP"] == 100


def test_mismatched_predictions_are_refused(refused, perfect, words):
    assert "shifted by one" in refused(*words(as_results(perfect, category_shift=-1)))
    perfect["images"][0]["file_name"] = "stranger.jpg"
    assert "stranger.jpg" in refused(*words(perfect))
    for category in perfect["categories"]:
        category["name"] += "?"
    assert "has the classes" in refused(*words(perfect))
    del perfect["annotations"][0]["score"]
    assert "no score" in refused(*words(perfect))


@pytest.mark.parametrize("split", ["val", "all"])
def test_predictions_on_a_whole_survey_score_any_split(penet, load, labelled, tmp_path, split):
    content = load(labelled / "annotations.json")
    content["annotations"] = [
        label | {"score": 0.5 + 0.4 * label["iscrowd"], "iscrowd": 0} for label in content["annotations"]
    ]
    (tmp_path / "all.json").write_text(json.dumps(content))
    words = "evaluate", "data=coco", f"data.root={labelled}", f"predictions={tmp_path / 'all.json'}", f"split={split}"
    metrics = load(penet(*words, out=tmp_path / "out") / "metrics.json")
    assert metrics["AP"] == 100
    assert (metrics["images"] == len(content["images"])) == (split == "all")
