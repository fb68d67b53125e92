"""Kinds of error, likely wrong labels, and errors.csv."""

import csv
from pathlib import Path

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from penet.core.boxes import Boxes
from penet.core.labelled import LabelledImage, LabelSet
from penet.core.taxonomy import Taxonomy
from penet.evaluation import coco, uavdt
from penet.evaluation.analysis import Analysis
from penet.evaluation.doubts import label_doubts
from penet.evaluation.mistakes import Kind, Mistakes
from penet.reports.evaluation import write_report

HALF = np.full(2, 0.5)


def at(place, *rest, shift=0):
    """A box of 20 px at a place in a row."""
    return [40 * place + shift, 0, 40 * place + shift + 20, 20, *rest]


def analysed(*images, names="ab", protocol=coco, ignored=(), corner=None):
    """Each image is its labels, as x1, y1, x2, y2 and class, and its detections, with a score too."""
    truth, detections = [], {}
    for number, (true, found) in enumerate(images):
        true, found = np.reshape(true, (-1, 5)) * 1.0, np.reshape(found, (-1, 6)) * 1.0
        boxes, regions = Boxes(true[:, :4], true[:, 4].astype(int)), Boxes.of(np.reshape(ignored, (-1, 4)) * 1.0, -1)
        truth.append(LabelledImage(number, f"{number}.jpg", Path("none"), (9000, 99), boxes, regions, corner=corner))
        detections[number] = Boxes(found[:, :4], found[:, 4].astype(int), found[:, 5])
    return Analysis(LabelSet(Taxonomy.flat(names), tuple(truth)), detections, protocol)


def listed(mistakes):
    return sorted((Kind(k).text, int(box[0] // 40)) for k, box in zip(mistakes.kinds, mistakes.xyxy, strict=True))


def test_each_mistake_has_one_kind():
    true = [at(0, 0), at(1, 0), at(2, 0), at(3, 1), at(4, 1)]
    found = [at(0, 0, 0.9), at(0, 0, 0.8, shift=5), at(1, 1, 0.9), at(2, 0, 0.9, shift=12), at(3, 1, 0.4)]
    found += [at(4, 1, 0.9), at(4, 0, 0.8), at(5, 0, 0.9), at(6, 0, 0.9)]  # a second class, a stray, an ignored one
    mistakes = Mistakes.of(analysed((true, found), ignored=[at(6)]), HALF)
    assert listed(mistakes) == [
        ("duplicate", 0),
        ("false alarm", 5),
        ("missed", 3),
        ("poor box", 2),
        ("wrong class", 1),
    ]
    assert mistakes.confusion().tolist() == [[1, 1, 1], [0, 1, 1], [3, 0, 0]]


def test_with_no_thresholds_each_class_gets_its_best():
    found = [at(0, 0, 0.9), at(1, 0, 0.6), at(2, 1, 0.7), at(5, 0, 0.65), at(6, 0, 0.1)]
    mistakes = Mistakes.of(analysed(([at(0, 0), at(1, 0), at(2, 1)], found)))
    assert (mistakes.least.tolist(), listed(mistakes)) == ([0.6, 0.7], [("false alarm", 5)])


def test_boxes_of_other_photos_explain_nothing_and_uavdt_has_one_class():
    assert listed(Mistakes.of(analysed(([at(0, 0)], []), ([], [at(0, 0, 0.9, shift=12)])), HALF)) == [
        ("false alarm", 0),
        ("missed", 0),
    ]
    assert not len(Mistakes.of(analysed(([at(0, 0)], [at(0, 1, 0.9)]), protocol=uavdt), HALF))


_places = st.integers(0, 3), st.integers(0, 1), st.integers(0, 19)
_true = st.lists(st.builds(lambda place, label, shift: at(place, label, shift=shift), *_places), min_size=1, max_size=6)
_found = st.lists(st.builds(lambda p, k, s, score: at(p, k, score, shift=s), *_places, st.floats(0, 1)), max_size=8)


@given(st.lists(st.tuples(_true, _found), min_size=1, max_size=3))
def test_every_label_and_every_sure_detection_is_right_or_in_one_mistake(images):
    mistakes = Mistakes.of(analysed(*images), HALF)
    right = np.trace(mistakes.confusion())
    true = mistakes.true[(mistakes.true >= 0) & (mistakes.kinds != Kind.DUPLICATE)].tolist()
    found = mistakes.found[mistakes.found >= 0].tolist()
    assert right + len(set(true)) == right + len(true) == sum(len(own) for own, _ in images)
    assert right + len(set(found)) == right + len(found) == mistakes.sure.sum()
    assert set(label_doubts(mistakes)) <= set(range(len(mistakes)))


def test_labels_are_doubted_only_where_the_detector_is_reliable():
    good = [at(place, place % 2) for place in range(10, 90)]
    sure = [[*box, 0.6 + box[0] / 1e4] for box in good]
    true = [at(1, 1), at(2, 0, shift=12), at(3, 0), at(4, 0), at(4, 0)]
    found = [*(at(place, 0, 0.99) for place in (0, 1, 2, 4)), at(5, 0, 0.55)]
    mistakes = Mistakes.of(analysed((good + true, sure + found)), HALF)
    doubts = {int(mistakes.xyxy[index, 0] // 40): doubt for index, doubt in label_doubts(mistakes).items()}
    assert doubts == {0: "no label", 1: "wrong class", 2: "box is off", 3: "nothing there", 4: "labelled twice"}
    erratic = Mistakes.of(analysed((good + true, [at(box[0] // 20, 0, box[5]) for box in sure] + found)), HALF)
    assert set(label_doubts(erratic).values()) == {"labelled twice"}


def test_errors_csv_lists_each_with_its_box_and_keeps_names_as_text(tmp_path):
    analysis = analysed(([at(0, 0), at(1, 0)], [at(1, 1, 0.75, shift=2)]), names=["=1+1", "b"], corner=(1000, 500))
    write_report(tmp_path, coco.score(analysis.truth, {}) | {"split": "val"}, {}, analysis, None, HALF)
    with (tmp_path / "errors.csv").open() as file:
        header, *rows = map(",".join, csv.reader(file))
    assert header == "image,kind,class,detected_as,score,iou,left,top,right,bottom,label_doubt,map_left,map_top"
    assert rows == [
        "0.jpg,wrong class,'=1+1,b,0.75,0.818,42.0,0.0,62.0,20.0,,1042.0,500.0",
        "0.jpg,missed,'=1+1,,,,0.0,0.0,20.0,20.0,,1000.0,500.0",
    ]
