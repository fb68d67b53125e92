"""What Python users give a `Detector`, and what they can do with its result."""

import io
import pickle
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from penet import Boxes, Detector, Recipe, UserError
from penet.datasets.visdrone import VisDrone

BUNDLE = Path(__file__).parent / "releases/0.3.1/detector.penet"


@pytest.fixture(scope="module")
def detector():
    return Detector.load(BUNDLE)


@pytest.fixture(scope="module")
def photo(squares):
    return VisDrone(root=squares).load("val").images[0]


@pytest.fixture(scope="module")
def boxes(detector, photo):
    return detector(photo.path)


def test_a_result_is_indexed_iterated_and_counted(boxes, detector, photo):
    assert isinstance(boxes, Boxes)
    assert [box.score for box in boxes] == boxes.scores.tolist()
    assert (boxes[0].name, boxes[-1].xyxy.tolist()) == (detector.names[boxes.labels[0]], boxes.xyxy[-1].tolist())
    assert boxes[np.argmax(boxes.scores)].score == boxes[[0]][0].score == boxes[:1][0].score
    with pytest.raises(IndexError):
        boxes[len(boxes)]
    names = [detector.names[box.label] for box in photo.boxes]
    assert boxes.counts() == pickle.loads(pickle.dumps(boxes)).counts() == {name: names.count(name) for name in names}
    assert len(boxes.sure()) == 4
    assert repr(boxes[:0]) == "<Detections: 0 boxes; sure: none>"


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "CMYK", "P", "L", "I;16", "1"])
def test_a_pil_image_of_any_mode_gives_what_its_file_does(detector, photo, tmp_path, mode):
    image = Image.open(photo.path)
    if mode == "I;16":
        image = Image.fromarray(np.asarray(image)[..., 0].astype(np.uint16) * 257)
    image.convert(mode).save(path := tmp_path / ("a.tif" if mode == "CMYK" else "a.png"))
    np.testing.assert_allclose(detector(Image.open(path)).xyxy, detector(path).xyxy, atol=0.01)


@pytest.mark.parametrize("opened", [str, Image.open])
def test_a_rotated_photo_is_boxed_as_stored_and_drawn_upright(detector, boxes, photo, tmp_path, opened):
    (exif := Image.Exif())[274] = 6
    Image.open(photo.path).transpose(Image.Transpose.ROTATE_90).save(tmp_path / "a.png", exif=exif)
    found = detector(opened(tmp_path / "a.png"))
    np.testing.assert_allclose(found.xyxy[:, [1, 3]], 390 - boxes.xyxy[:, [2, 0]], atol=0.01)
    assert np.mean(np.asarray(found.draw()) != np.asarray(boxes.draw())) < 0.002


def test_drawing_leaves_the_array_alone_and_a_notebook_shows_it(detector, photo):
    pixels = np.array(Image.open(photo.path))
    before = pixels.copy()
    found = detector(pixels)
    x, y = found[0].xyxy[:2].astype(int)
    assert (np.asarray(found.draw()) != pixels)[y + 5, x : x + 2].any()
    np.testing.assert_array_equal(pixels, before)
    np.testing.assert_array_equal(found[:0].draw(), before)
    assert found.draw(longest=195).size == (195, 125)
    assert Image.open(io.BytesIO(found._repr_png_())).size == (390, 250)


def test_settings_hold_for_one_call(detector, boxes, photo):
    name = boxes[0].name
    assert {box.name for box in detector(photo.path, classes=[name.upper()])} == {name}
    assert name not in detector(photo.path, show_score={name: 1}).counts()
    (strict,) = detector.map([photo.path], min_score=0.99)
    assert len(strict) == len(strict.to_pandas()) == 0
    assert detector(photo.path, closer=2).scores.tolist() == Detector.load(BUNDLE, closer=2)(photo.path).scores.tolist()
    assert detector(photo.path).scores.tolist() == boxes.scores.tolist()


def test_a_result_becomes_a_data_frame(boxes):
    frame = boxes.to_pandas()
    np.testing.assert_array_equal(frame[["left", "top", "right", "bottom"]], boxes.xyxy)
    assert frame[frame["sure"]]["class"].value_counts().to_dict() == boxes.counts()


def test_a_result_becomes_supervisions_detections(boxes, photo):
    supervision = pytest.importorskip("supervision")
    theirs = boxes.sure().to_supervision()
    assert theirs["class_name"].tolist() == [box.name for box in boxes.sure()]
    assert supervision.LabelAnnotator().annotate(Image.open(photo.path), theirs).size == photo.size
    assert len(boxes[:0].to_supervision()) == 0


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda detector, path: detector(path, min_scor=1), r"Did you mean min_score\? The settings are preset"),
        (lambda detector, path: detector(path, precision="full"), r"Give it to Detector\.load"),
        (lambda detector, path: detector([path]), r"detector\.map\(photos\)"),
        (lambda detector, path: detector(path.parent), "is a folder"),
        (lambda detector, path: detector(None), "not a NoneType"),
        (lambda detector, path: detector(Image.open(io.BytesIO(path.read_bytes()[:9000]))), "cannot be decoded"),
        (lambda detector, path: detector.map(path.parent), "takes a list"),
        (lambda detector, path: detector(path)[:1].to_supervision(), "pip install supervision"),
        (lambda *_: Detector.load(BUNDLE, conf=0.2), "The settings are"),
        (lambda *_: Recipe.preset(widht=8), r"Did you mean width\?"),
        (lambda *_: VisDrone(rot="x"), r"Did you mean root\?"),
    ],
)
def test_errors_name_pythons_remedy(detector, photo, monkeypatch, mistake, message):
    monkeypatch.setitem(sys.modules, "supervision", None)
    with pytest.raises(UserError, match=message) as caught:
        mistake(detector, photo.path)
    assert "--help" not in str(caught.value)
