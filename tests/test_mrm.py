import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from penet.core.boxes import Boxes, areas, intersection
from penet.core.images import read_image
from penet.core.labelled import ANY_CLASS, LabelledImage, LabelSet
from penet.core.taxonomy import Taxonomy
from penet.data_modules import MRM, UAVDTDataModule, VisDroneDataModule
from penet.datasets.masks import read_mask
from penet.detection.mrm import CopyPaste

HORIZON = 150


@pytest.fixture(scope="module")
def street(tmp_path_factory):
    """Sky above a road, with red cars and one green bus that grow toward the viewer."""
    pixels = np.full((480, 640, 3), 100, np.uint8)
    pixels[:HORIZON] = 120, 170, 250
    feet = [(80, 175), (300, 180), (500, 240), (150, 300), (420, 360), (90, 440), (330, 450), (560, 430)]
    xyxy = np.array([(x - y // 20, y - y // 10, x + y // 20, y) for x, y in feet])
    labels = np.array([0, 0, 0, 1, 0, 0, 0, 0])
    for (x1, y1, x2, y2), label in zip(xyxy, labels, strict=True):
        pixels[y1:y2, x1:x2] = [(230, 30, 30), (30, 230, 30)][label]
    Image.fromarray(pixels).save(path := tmp_path_factory.mktemp("street") / "a.png")
    ignored = Boxes(np.array([[200.0, 200, 400, 300]]), np.array([ANY_CLASS]))
    image = LabelledImage(1, "a.png", path, (640, 480), Boxes(xyxy.astype(float), labels), ignored)
    return LabelSet(Taxonomy.flat(["car", "bus"]), (image,))


@given(st.integers(0, 999), st.booleans())
def test_rare_objects_land_on_free_road_at_its_scale(street, seed, masked):
    road = np.zeros((120, 160), bool)
    road[HORIZON // 4 + 1 :, 80:] = True
    (image,), copy_paste = street.images, CopyPaste(street, 1, 5, lambda _: road if masked else None)
    photo = read_image(image.path)
    pasted, pixels = copy_paste(image, photo, np.random.default_rng(seed))
    new = pasted.boxes[len(image.boxes) :]
    assert new.labels.tolist() == [1] * 5
    assert (np.count_nonzero(intersection(new.xyxy[:, None], pasted.regions.xyxy), axis=1) == 1).all()
    assert (new.xyxy[:, 3] > HORIZON).all()
    assert (new.xyxy[:, 0] > 310).all() or not masked
    assert np.sqrt(areas(new.xyxy)) == pytest.approx(new.xyxy[:, 3] / 10, rel=0.35)
    for x1, y1, x2, y2 in new.xyxy.round().astype(int):
        assert (pixels[y1:y2, x1:x2].argmax(-1) == 1).mean() > 0.85
    assert (photo == read_image(image.path)).all()


def test_the_callback_reaches_the_loaders_workers(squares, sequences):
    for kind, settings in (
        (VisDroneDataModule, {"root": squares}),
        (UAVDTDataModule, {"root": sequences, "stride": 1}),
    ):
        counts = []
        for pastes in (0, 30):
            data = kind("fpen", workers=1, **settings)
            if pastes:
                MRM(pastes).attach(data)
            counts.append(float(next(iter(data.train_dataloader()))[-1].sum()))
        assert counts[1] > 1.3 * counts[0]


@pytest.mark.parametrize(
    ("road", "other"),
    [(255, 0), (1, 0), (10, 9), ((255, 255, 255), (0, 0, 0)), ((128, 64, 128), (128, 0, 0)), ((64, 0, 128), (0, 0, 0))],
)
def test_each_convention_of_masks(tmp_path, road, other):
    Image.fromarray(np.array([[road, other, other]], np.uint8)).save(tmp_path / "mask.png")
    assert read_mask(tmp_path / "mask.png").tolist() == [[True, False, False]]


def test_the_segmenter_learns_from_a_masked_set_and_its_masks_feed_mrm(penet, squares, tiny, load, refused, tmp_path):
    for number, photo in enumerate(sorted(squares.rglob("*_train.jpg"))):
        pixels, mask = read_image(photo).copy(), np.full((250, 390), 10, np.uint8)
        pixels[: 40 + 10 * number], mask[: 40 + 10 * number] = (120, 170, 250), 11
        for folder, content in (("JPEGImages", pixels), ("SegmentationClass", mask)):
            (tmp_path / "set" / folder).mkdir(parents=True, exist_ok=True)
            Image.fromarray(content).save(tmp_path / "set" / folder / f"{number:02}.png")
    words = f"data.root={squares}", *tiny, "recipe.crop=96", "devices=1", "logger.mode=disabled"
    road = penet(
        "train",
        "road",
        *words,
        f"masks={tmp_path / 'set'}",
        "steps=60",
        "recipe.learning_rate=0.02",
        out=tmp_path / "road",
    )
    assert load(road / "metrics.json")["IoU"] > 85
    assert [read_mask(path).mean() > 0.7 for path in (road / "masks").iterdir()] == [True] * 12
    penet("train", "fpen", *words, f"masks={road}", "steps=1", out=tmp_path / "fpen")
    assert "no mask named after" in refused("train", "fpen", *words, f"masks={tmp_path / 'set'}")


def test_with_no_masks_the_segmenter_learns_the_ground_around_vehicles(penet, squares, tiny, load, tmp_path):
    words = f"data.root={squares}", *tiny, "recipe.crop=128", "devices=1", "steps=60", "recipe.learning_rate=0.02"
    assert load(penet("train", "road", *words, out=tmp_path) / "metrics.json")["recall"] > 30
    assert len(list((tmp_path / "masks").iterdir())) == 12
