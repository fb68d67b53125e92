import shutil

import cv2
import numpy as np
import pytest
from PIL import Image, ImageOps

from penet.core.errors import UserError
from penet.core.images import read_image, untagged
from penet.survey.cameras.camera import Camera, Lens
from penet.survey.cameras.photos import match_photos

LENS = Lens((600, 400), (500, 505), (290, 210), (-0.2, 0.1, 0), (0.01, -0.005))
POINT = np.array([[0.3, 0.2, 1.0]])
UNDO = {6: 8, 8: 6}  # the other orientations undo themselves


def camera(photo):
    return Camera(photo, LENS, np.eye(3), np.zeros(3))


def photos(folder, *names, size=(150, 100)):
    for name in names:
        (folder / name).parent.mkdir(exist_ok=True)
        Image.new("RGB", size).save(folder / name)


def tag(value):
    exif = Image.Exif()
    exif[274] = value
    return exif


def stored_for(shown, orientation):
    """The pixels that a viewer shows as `shown` under this tag."""
    shown = shown.copy()
    shown.getexif()[274] = UNDO.get(orientation, orientation)
    return Image.fromarray(np.asarray(ImageOps.exif_transpose(shown)))


def test_photos_are_matched_across_case_folders_and_scale(tmp_path):
    photos(tmp_path, "left/A.jpg", "right/A.jpg", "deep/b.png", "right/c.jpg")
    names = ("D:\\job\\left\\a.JPG", "../../right/a.JPG", "elsewhere/B", "left/c.JPG")
    matched = match_photos([camera(name) for name in names], tmp_path)
    assert [camera.photo for camera in matched.cameras] == ["deep/b.png", "left/A.jpg", "right/A.jpg"]
    assert matched.missing == ["left/c.JPG"]
    np.testing.assert_allclose(4 * matched.cameras[0].project(POINT)[0], camera("").project(POINT)[0])
    assert match_photos([camera(name) for name in names[:2]], tmp_path / "right").missing == [names[0]]
    with pytest.raises(UserError, match="cannot be matched to one photo"):
        match_photos([camera("A.jpg")], tmp_path)


def test_a_photo_rotated_without_a_tag_is_refused(tmp_path):
    photos(tmp_path, "a.jpg", size=(100, 150))
    with pytest.raises(UserError, match="100x150"):
        match_photos([camera("a.jpg")], tmp_path)


@pytest.mark.parametrize("suffix", [".jpg", ".tif", ".png"])
@pytest.mark.parametrize(
    ("orientation", "as_shown"), [*((n, False) for n in range(1, 9)), *((n, True) for n in range(5, 9))]
)
def test_a_point_lands_on_its_pixel_under_any_exif_tag(tmp_path, suffix, orientation, as_shown):
    calibrated, path = np.zeros((400, 600, 3), np.uint8), tmp_path / f"a{suffix}"
    cv2.circle(calibrated, camera("").project(POINT)[0][0].astype(int), 3, (255, 255, 255), -1)
    picture = Image.fromarray(calibrated)
    (stored_for(picture, orientation) if as_shown else picture).save(path, exif=tag(orientation))
    (fitted,) = match_photos([camera("a")], tmp_path).cameras
    column, row = fitted.project(POINT)[0][0].astype(int)
    assert read_image(path)[row, column].min() > 200
    copy = cv2.imdecode(np.frombuffer(untagged(path) or path.read_bytes(), np.uint8), cv2.IMREAD_COLOR)  # obeys tags
    np.testing.assert_allclose(copy[..., ::-1], read_image(path), atol=3)


@pytest.mark.parametrize("as_shown", [False, True])
def test_the_photos_tell_what_a_half_turn_tag_means(survey, labelled, survey_settings, penet, load, tmp_path, as_shown):
    images = shutil.copytree(survey / "images", tmp_path / "images")
    turned = sorted(images.iterdir())[::2]
    for path in turned:
        with Image.open(path) as picture:
            (picture.rotate(180) if as_shown else picture.copy()).save(path, exif=tag(3), quality=95)
    out = penet("labels", *survey_settings(images=images), out=tmp_path / "out")
    for ours, theirs in zip(*(load(f / "annotations.json")["annotations"] for f in (out, labelled)), strict=True):
        x, y, width, height = theirs["bbox"]
        flipped = as_shown and theirs["image_id"] % 2
        assert ours["bbox"][:2] == pytest.approx([480 - x - width, 320 - y - height] if flipped else [x, y], abs=0.02)
    for folder in ("voc/JPEGImages", "yolo/images/train", "coco/train"):
        exported = cv2.imread(out / folder / "SIM_0001.jpg")
        np.testing.assert_allclose(exported[..., ::-1], read_image(turned[0]), atol=3)
