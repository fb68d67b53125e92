import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from penet.core.boxes import Boxes
from penet.core.labelled import LabelledImage, LabelSet
from penet.core.taxonomy import Taxonomy
from penet.datasets.uavdt import Uavdt
from penet.datasets.visdrone import VisDrone
from penet.evaluation import coco as protocol
from penet.evaluation import coverage, uavdt, visdrone
from penet.formats import coco


def random_boxes(rng, count):
    corners = rng.uniform(0, 300, (count, 2))
    return Boxes(np.hstack([corners, corners + rng.uniform(5, 120, (count, 2))]), rng.integers(2, size=count))


@pytest.mark.parametrize("seed", range(12))
def test_scores_equal_pycocotools_with_crowds_ties_and_over_500_detections(seed):
    rng = np.random.default_rng(seed)

    def boxes(count):  # on a coarse grid, overlaps tie, and meet the limits of IoU and of size exactly
        made = random_boxes(rng, count)
        return replace(made, xyxy=(made.xyxy // 16 + (0, 0, 1, 1)) * 16) if seed % 2 else made

    images = [LabelledImage(n, str(n), None, (420, 420), boxes(60), boxes(3)) for n in (2, 0, 3, 1)]
    truth, found = LabelSet(Taxonomy.flat("abc"), tuple(images)), {}
    for image in images[:3]:
        near = replace(image.boxes, xyxy=image.boxes.xyxy + rng.integers(-2, 3, (60, 4)))
        own = Boxes.concatenate([near, boxes(1100 if image.id == 0 else 30)])
        found[image.id] = replace(own, scores=rng.random(len(own)).round(2))
    labels = COCO()
    labels.dataset = coco.to_dict(truth, 12)
    labels.createIndex()
    results = replace(truth, images=tuple(replace(i, boxes=found[i.id], ignored=Boxes.empty()) for i in images[:3]))
    reference = COCOeval(labels, labels.loadRes(coco.to_dict(results, 12)["annotations"]), "bbox")
    reference.params.maxDets = [10_000]
    reference.evaluate()
    reference.accumulate()
    precision, metrics = 100 * reference.eval["precision"][:, :, :2, :, -1], protocol.score(truth, found)
    parts = {"AP": precision[..., 0], "AP50": precision[0, ..., 0], "AP75": precision[5, ..., 0]}
    parts |= {f"AP_{size}": precision[..., index] for index, size in enumerate(("small", "medium", "large"), 1)}
    expected = {name: part[part >= 0].mean() for name, part in parts.items()}
    assert {name: metrics[name] for name in parts} == pytest.approx(expected, abs=1e-4)
    assert metrics["classes"]["c"]["AP"] is None


def test_perfect_detections_of_100000_objects_in_one_image_score_100_within_1_gb(command, load, tmp_path):
    corners = 20.0 * np.column_stack(np.divmod(np.arange(100_000), 316))
    boxes = Boxes(np.hstack([corners, corners + 12]), np.zeros(len(corners), int), np.linspace(1, 0.5, len(corners)))
    image = LabelledImage(1, "map.tif", None, (6400, 6400), boxes)
    (file := tmp_path / "map.json").write_text(json.dumps(coco.to_dict(LabelSet(Taxonomy.flat("a"), (image,)))))
    words = ["evaluate", "data=coco", f"data.root={file}", "split=all", f"predictions={file}", f"out={tmp_path}/out"]
    # Through a small process, as a child's peak starts at its parent's size.
    script = "import resource, subprocess, sys; subprocess.run(sys.argv[1:]); print(resource.getrusage(-1).ru_maxrss)"
    kilobytes = subprocess.check_output([sys.executable, "-c", script, *command, *words]).split()[-1]
    assert load(tmp_path / "out/metrics.json")["AP"] == 100
    assert int(kilobytes) < 1e6


def test_coverage_weighs_objects_held_against_area_taken():
    boxes = Boxes(np.array([[0.0, 0, 9, 9], [45, 0, 60, 9]]), np.zeros(2, int))
    truth = LabelSet(Taxonomy.flat("a"), (LabelledImage(1, "a", None, (100, 100), boxes),))
    metrics = coverage.score(truth, {1: np.array([[0.0, 0, 50, 50], [0, 0, 50, 50]])})
    assert (metrics["coverage"], metrics["area"], metrics["gain"]) == (50, 25, 25)


@pytest.fixture
def perfect(squares):
    """detections.json for the val squares, with image and category ids of its own."""
    content = coco.to_dict(VisDrone(root=squares).load("val"))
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


def test_ids_that_are_shifted_within_their_range_are_noticed(refused, perfect, words):
    assert "Subtract 1" in refused(*words(as_results(perfect, category_shift=1)))


@pytest.mark.parametrize("name", ["visdrone", "uavdt"])
def test_no_detections_score_0_and_a_submission_scores_as_its_source(penet, load, squares, sequences, tmp_path, name):
    root = {"visdrone": squares, "uavdt": sequences}[name]
    truth, rng = (
        {"visdrone": VisDrone, "uavdt": Uavdt}[name](root=root).load("val"),
        np.random.default_rng(0),
    )
    results = coco.to_dict(truth)["annotations"]
    results = [
        r | {"score": rng.random(), "bbox": np.add(r["bbox"], rng.uniform(-2, 2, 4).round(2)).tolist()} for r in results
    ]
    words, scores = ("evaluate", f"data={name}", f"data.root={root}", f"protocol={name}"), []
    for content in ([], results):
        (tmp_path / "results.json").write_text(json.dumps(content))
        scores.append(
            load(penet(*words, f"predictions={tmp_path / 'results.json'}", out=tmp_path / "a") / "metrics.json")
        )
    again = load(penet(*words, f"predictions={tmp_path / 'a/submission'}", out=tmp_path / "b") / "metrics.json")
    assert (scores[0]["AP"], scores[0]["protocol"]) == (0, name)
    assert 0 < scores[1]["AP"] == again["AP"] < 100
    assert f"AP ({name})" in (tmp_path / "b/report.html").read_text()


def image_with(true, found, ignored=(), number=1, group=""):
    """Rows are a box's x1, y1, x2, y2 and label; a detection's have its score too."""
    true, found, ignored = np.reshape(true, (-1, 5)), np.reshape(found, (-1, 6)), np.reshape(ignored, (-1, 4))
    boxes, regions = Boxes(true[:, :4] * 1.0, true[:, 4].astype(int)), Boxes(ignored * 1.0, np.full(len(ignored), -1))
    image = LabelledImage(number, "a", None, (100, 100), boxes, regions, group)
    return image, Boxes(found[:, :4], found[:, 4].astype(int), found[:, 5])


def scored(protocol, *pairs):
    truth = LabelSet(Taxonomy.flat("ab"), tuple(image for image, _ in pairs))
    return protocol.score(truth, {image.id: found for image, found in pairs})


def test_visdrone_drops_what_is_half_ignored_and_weighs_classes_by_their_images():
    hidden, shown = [60, 60, 70, 70], [10, 10, 20, 20]
    first = image_with([[*shown, 0], [*hidden, 0]], [[62, 80, 70, 90, 0, 0.9], [*shown, 0, 0.5]], [[50, 50, 99, 99]])
    second = image_with([[*shown, 0], [*hidden, 1]], [[*shown, 0, 0.4]], number=2)
    metrics = scored(visdrone, first, second)
    assert (metrics["classes"]["a"]["AP"], metrics["classes"]["b"]["AP"]) == (100, 0)
    assert metrics["AP"] == metrics["AR1"] == pytest.approx(200 / 3, abs=1e-3)


@pytest.mark.parametrize(("left", "group", "expected"), [(51, "M0101", 100), (50, "M0101", 50), (51, "M0801", 50)])
def test_uavdt_drops_only_what_is_strictly_inside_an_ignore_area(left, group, expected):
    found = [[left, 60, 70, 70, 0, 0.9], [10, 10, 20, 20, 1, 0.5]]
    assert scored(uavdt, image_with([[10, 10, 20, 20, 0]], found, [[50, 50, 99, 99]], group=group))["AP"] == expected
