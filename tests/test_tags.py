"""Cameras from photos' EXIF and XMP, as each maker writes them."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from penet.core.errors import UserError
from penet.survey.cameras import read_project
from penet.survey.posing.metadata import Metadata
from penet.survey.posing.tags import read_tags
from tests.geotagged import UTM, save, xmp

BLANK = np.zeros((300, 400, 3), np.uint8)
PLACE = (18.5, 52.0, 140.0)
SKYDIO = """<drone-skydio:VehicleOrientationNED drone-skydio:Roll="5" drone-skydio:Pitch="5" drone-skydio:Yaw="5"/>
<drone-skydio:CameraOrientationNED rdf:parseType="Resource"><drone-skydio:Roll>0</drone-skydio:Roll>
<drone-skydio:Pitch>-60</drone-skydio:Pitch><drone-skydio:Yaw>90</drone-skydio:Yaw></drone-skydio:CameraOrientationNED>"""


def angles(pattern, *values):
    return xmp({pattern.format(name): value for name, value in zip(("Yaw", "Pitch", "Roll"), values, strict=True)})


@pytest.fixture
def tags(tmp_path):
    return lambda packet="", place=PLACE, **exif: read_tags(save(tmp_path / "a.jpg", BLANK, place, packet, **exif))


@pytest.mark.parametrize(
    "packet",
    [
        angles("drone-dji:Gimbal{}Degree", "+90.00", "-60.00", "+0.00"),
        angles("drone-dji:Gimbal{}Degree", -90, -120, 180),
        angles("drone:Gimbal{}Degree", 90, -60, 0).replace('"', "'"),
        angles("drone-parrot:Camera{}Degree", 90, -60, 0),
        angles("Camera:{}", "9000/100", 30, 0),
        SKYDIO,
    ],
)
def test_each_maker_says_east_and_sixty_degrees_down(tags, packet):
    right, _, ahead = tags(packet).rotation
    np.testing.assert_allclose([right, ahead], [(0, -1, 0), (0.5, 0, -(0.75**0.5))], atol=1e-9)


@pytest.mark.parametrize("place", [(-91.99, 46.84, 198.3), (151.2, -33.87, -4.5), (0, 51.48, 45)])
def test_places_keep_their_signs(tags, place):
    assert tags(place=place).place == pytest.approx(place, abs=1e-7)


def test_rtk_accuracy_counts_only_with_a_solution(tags):
    stated = {"drone-dji:RtkStdLon": 0.04, "drone-dji:RtkStdLat": 0.05, "drone-dji:RtkStdHgt": 0.08}
    assert tags(xmp(stated | {"drone-dji:RtkFlag": 50})).guess[:2] == (0.05, 0.08)
    assert tags(xmp(stated | {"drone-dji:RtkFlag": 0})).guess[:2] == tags().guess[:2] == (2, 3)
    assert tags(xmp({"Camera:GPSXYAccuracy": 0.4, "Camera:GPSZAccuracy": 0.9})).guess[:2] == (0.4, 0.9)


def test_a_heading_is_doubted_where_it_may_be_wrong(tags):
    gimbal = {"drone-dji:GimbalYawDegree": 37, "drone-dji:GimbalPitchDegree": -90}
    assert np.degrees(tags(xmp(gimbal | {"drone-dji:FlightYawDegree": 38})).guess.heading) < 5
    assert np.degrees(tags(xmp(gimbal | {"drone-dji:FlightYawDegree": 90})).guess.heading) > 25
    assert np.degrees(tags(xmp(gimbal), Software="Microsoft Windows Photo Viewer").guess.heading) > 90


SENSOR = {"FocalLength": 8.0, "FocalPlaneXResolution": 4000.0, "FocalPlaneResolutionUnit": 3}
DEWARP = {"drone-dji:CalibratedOpticalCenterX": 2000, "drone-dji:DewarpData": "2020-01-01;3000,3000,10,0,-0.2,0,0,0,0"}
PIX4D = {"PerspectiveFocalLength": 8.2, "PrincipalPoint": "5.1,3.75", "PerspectiveDistortion": "-0.1,0,0,0,0"}


@pytest.mark.parametrize(
    ("properties", "exif", "focal", "centre", "k1"),
    [
        ({}, {"FocalLengthIn35mmFilm": 24}, 277.35, 200, 0),
        ({}, SENSOR | {"ExifImageWidth": 4000}, 320, 200, 0),
        ({}, SENSOR | {"ExifImageWidth": 400, "FocalLengthIn35mmFilm": 28}, 323.6, 200, 0),  # scaled by an editor
        (DEWARP, {}, 300, 201, -0.2),
        (DEWARP | {"drone-dji:DewarpFlag": 1, "drone-dji:CalibratedFocalLength": 3100}, {}, 310, 200, 0),
        ({f"Camera:{name}": value for name, value in PIX4D.items()}, SENSOR | {"ExifImageWidth": 4000}, 328, 204, -0.1),
    ],
)
def test_the_lens_fits_a_scaled_copy(tags, properties, exif, focal, centre, k1):
    lens = tags(xmp(properties), **exif).lens
    assert (lens.focal[0], lens.centre[0], lens.radial[0]) == pytest.approx((focal, centre, k1), abs=0.05)


@given(st.text() | st.floats().map(str) | st.fractions().map(str))
def test_any_text_gives_a_finite_number_or_none(text):
    value = Metadata((1, 1), {}, f"<a:b>{text}</a:b>").number("a:b")
    assert value is None or np.isfinite(value)


def test_true_north_is_turned_to_the_grid(tmp_path):
    save(tmp_path / "a.jpg", BLANK, PLACE, angles("drone-dji:Gimbal{}Degree", 0, -1, 0), FocalLengthIn35mmFilm=24)
    (camera,) = read_project(tmp_path).cameras
    pixels, _ = camera.project(np.array([[*UTM(PLACE[0], PLACE[1] + 0.001), PLACE[2]]]))
    assert pixels[0, 0] == pytest.approx(200, abs=0.1)


def test_photos_with_no_position_are_listed(tmp_path):
    save(tmp_path / "no fix.jpg", BLANK, (0, 0, 0))
    save(tmp_path / "100MEDIA/plain.jpg", BLANK)
    (tmp_path / "cut.jpg").touch()
    with pytest.raises(UserError, match="none of its photos has a GPS position"):
        read_project(tmp_path)
    save(tmp_path / "placed.jpg", BLANK, PLACE)
    project = read_project(tmp_path)
    assert [camera.photo for camera in project.cameras] == ["placed.jpg"]
    assert "No GPS position, so left out: 100MEDIA/plain.jpg, no fix.jpg." in project.notes
    assert "Not readable, so left out: cut.jpg." in project.notes


def test_photos_of_two_countries_are_refused(tmp_path):
    for name, place in {"a": PLACE, "b": PLACE, "holiday": (-60, 10, 5)}.items():
        save(tmp_path / f"{name}.jpg", BLANK, place)
    with pytest.raises(UserError, match=r"holiday\.jpg lie over 200 km"):
        read_project(tmp_path)


def test_real_rtk_tags_agree_with_the_adjusted_poses(real_data):
    folder = real_data / "cameras/odm_orthority"
    for camera in read_project(folder).cameras:
        tags = read_tags(folder / f"images/{camera.photo}.tif")
        assert np.degrees(Rotation.from_matrix(tags.rotation.T @ camera.rotation).magnitude()) < 1.5
        assert tags.lens.focal == pytest.approx(camera.lens.focal, rel=0.005)
        assert tags.guess.plan < 0.05
