import struct
from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from penet.core.errors import UserError
from penet.survey.cameras import pix4d, read_project
from penet.survey.cameras.camera import Camera, Flight, Lens, Shutter, moved
from penet.survey.labelling.views import box_in_frame

WIDE = Lens((5472, 3648), (3651.5, 3650.0), (2722.4, 1835.9), (-0.267, 0.112, -0.033), (0.0009, -0.0003))


def at_origin(lens=WIDE, photo="a.jpg"):
    return Camera(photo, lens, np.eye(3), np.zeros(3))


@given(st.integers(0, 10**6))
def test_projection_equals_opencv(seed):
    rng = np.random.default_rng(seed)
    rotation, position = Rotation.random(rng=rng), rng.normal(0, 100, 3)
    camera = Camera("a.jpg", WIDE, rotation.as_matrix(), position)
    points = rotation.inv().apply(rng.uniform((-20, -20, 30), (20, 20, 90), (20, 3))) + position
    matrix = np.array([[WIDE.focal[0], 0, WIDE.centre[0]], [0, WIDE.focal[1], WIDE.centre[1]], [0, 0, 1]])
    coefficients = np.array([*WIDE.radial[:2], *WIDE.tangential, WIDE.radial[2]])
    expected = cv2.projectPoints(points, rotation.as_rotvec(), -rotation.apply(position), matrix, coefficients)[0]
    pixels, valid = camera.project(points)
    assert valid.all()
    np.testing.assert_allclose(pixels, expected[:, 0], atol=1e-5)


def test_a_point_past_the_fold_makes_no_box():
    ghosts = np.array([[1.85, 0.0, 1.0], [1.88, 0.1, 1.0]])
    assert at_origin().in_frame(WIDE.distort(ghosts[:, :2])).all()  # where the bare polynomial puts them
    pixels, valid = at_origin().project(ghosts)
    assert not valid.any()
    assert box_in_frame(at_origin(), pixels) is None


def test_invalid_points_do_not_stretch_a_box():
    seen = np.array([[0.4, 0.0, 1.0], [0.5, 0.1, 1.0]])
    with_invalid = np.vstack([seen, [1.9, 0.0, 1.0], [0.1, 0.1, -1.0], [0.1, 0.1, 0.0]])
    boxes = [box_in_frame(at_origin(), at_origin().project(points)[0]) for points in (seen, with_invalid)]
    np.testing.assert_array_equal(*boxes)


@given(st.floats(-0.4, 0.2), st.floats(-0.2, 0.2), st.floats(-0.1, 0.1), st.floats(-0.003, 0.003), st.floats(0, 6.3))
def test_valid_points_move_outward_as_their_angle_grows(k1, k2, k3, p, bearing):
    camera = at_origin(Lens((100, 100), (1, 1), (0, 0), (k1, k2, k3), (p, -p)))
    direction = np.array([np.cos(bearing), np.sin(bearing)])
    tangents = np.tan(np.radians(np.arange(0, 90, 0.25)))
    pixels, valid = camera.project(np.column_stack([np.outer(tangents, direction), np.ones(len(tangents))]))
    assert valid[:100].all()
    assert (np.diff(pixels[valid] @ direction) > 0).all()


@given(st.integers(0, 10**6), st.sampled_from([WIDE, Lens((900, 600), (500, 500), (400, 330))]))
def test_no_camera_that_shows_an_object_is_passed_over(seed, lens):
    rng = np.random.default_rng(seed)
    cameras = [Camera("a", lens, turn, rng.normal(0, 12, 3)) for turn in Rotation.random(80, rng=rng).as_matrix()]
    points = rng.normal(0, rng.uniform(0.1, 3), (30, 3))
    showing = {index for index, camera in enumerate(cameras) if camera.in_frame(camera.project(points)[0]).any()}
    assert showing <= set(Flight(cameras).facing(points)) < set(range(80))


@given(st.integers(0, 10**6), st.booleans(), st.sampled_from([-1, 1]), st.sampled_from([-1, 1]))
def test_a_turned_camera_projects_onto_the_turned_photo(seed, swap, across, down):
    rng, turn = np.random.default_rng(seed), np.diag([across, down])[:: -1 if swap else 1]
    shutter = Shutter(np.cross(np.eye(3), rng.normal(0, 0.01, 3)), rng.normal(0, 0.01, 3), np.array([0.0, 1]))
    camera = replace(at_origin(replace(WIDE, skew=(3, 0))), shutter=shutter)
    points, turned = rng.uniform((-5, -5, 10), (5, 5, 20), (20, 3)), camera.turned(turn)
    expected = (camera.project(points)[0] - np.divide(WIDE.size, 2)) @ turn.T + np.divide(turned.lens.size, 2)
    np.testing.assert_allclose(turned.project(points)[0], expected, atol=1e-6)


@given(st.integers(0, 10**6))
def test_undoing_a_shutter_gives_rays_through_the_points(seed):
    rng = np.random.default_rng(seed)
    spin, travel = rng.uniform(-0.01, 0.01, 3), rng.uniform(-0.3, 0.3, 3)
    shutter, time = Shutter(np.cross(np.eye(3), spin), travel, np.array([0.0, 1])), rng.uniform(-1, 1, (20, 1))
    points = rng.uniform((-5, -5, 10), (5, 5, 20), (20, 3))
    starts, rays = shutter.undo(shutter.apply(points, time), time)
    np.testing.assert_allclose(starts + rays, points, atol=0.02)


@given(st.integers(0, 10**6))
def test_a_moved_camera_sees_moved_points_where_it_saw_them(seed):
    rng = np.random.default_rng(seed)
    matrix, shift = Rotation.random(rng=rng).as_matrix() * rng.uniform(0.3, 3, 3), rng.normal(0, 1e6, 3)
    (camera,) = moved([at_origin()], lambda points: points @ matrix + shift)
    points = rng.uniform((-5, -5, 10), (5, 5, 20), (20, 3))
    np.testing.assert_allclose(camera.project(points @ matrix + shift)[0], at_origin().project(points)[0], atol=0.01)


@pytest.fixture
def params(tmp_path):
    camera = Camera("photo 1.JPG", WIDE, Rotation.from_rotvec([3, 0.2, 0.1]).as_matrix(), np.array([5e5, 3e5, 330.5]))
    pix4d.write(tmp_path / "project/1_initial/params", "p", [camera], np.array([5e5 - 9, 3e5 + 4, 280]), "EPSG:2180")
    return camera, tmp_path / f"project/1_initial/params/p_{pix4d.CAMERAS}"


@pytest.mark.parametrize("levels_up", [0, 1, 3])
def test_pix4d_is_found_and_read_back(params, levels_up):
    camera, file = params
    file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b" \r\n\r\n"))
    project = read_project([file, *file.parents][levels_up])
    (read,) = project.cameras
    assert (read.photo, read.lens, project.frame.crs.to_epsg()) == (camera.photo, WIDE, 2180)
    np.testing.assert_allclose(read.position, camera.position)
    np.testing.assert_allclose(read.rotation, camera.rotation, atol=1e-9)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda lines: lines[:-2], "line 9: the file ends inside"),
        (lambda lines: [*lines[:12], "0.1 0.2", *lines[13:]], "line 13: 2 numbers where 3"),
        (lambda lines: [*lines[:-1], "1 1 1"], "not a rotation"),
        (lambda lines: lines + lines[8:], "more than once"),
        (lambda lines: lines[:8], "no calibrated photos"),
    ],
)
def test_damaged_pix4d_is_refused(params, damage, message):
    file = params[1]
    file.write_text("\n".join(damage(file.read_text().splitlines())))
    with pytest.raises(UserError, match=message):
        read_project(file)


def test_pix4d_without_its_offset_is_refused(params):
    params[1].with_name("p_offset.xyz").unlink()
    with pytest.raises(UserError, match=r"p_offset\.xyz does not exist"):
        read_project(params[1])


@pytest.mark.parametrize("observations", ["", "\n", "1.5 2.5 -1 3.5 4.5 7\n"])
def test_colmap_text_and_binary_agree(tmp_path, observations):
    pose, lens = (0.5, 0.5, 0.5, 0.5, 1, 2, 3), (900, 910, 320, 240, -0.1, 0.02, 0.001, 0.002)
    (tmp_path / "text").mkdir()
    (tmp_path / "text/cameras.txt").write_text(f"# lenses\n7 OPENCV 640 480 {' '.join(map(str, lens))}\n")
    rows = [f"{n} {' '.join(map(str, pose))} 7 my photos/{n}.jpg\n{observations}" for n in (1, 2)]
    (tmp_path / "text/images.txt").write_text("".join(rows))
    (tmp_path / "cameras.bin").write_bytes(struct.pack("<QIIQQ8d", 1, 7, 4, 640, 480, *lens))
    records = [struct.pack("<I7dI", n, *pose, 7) + b"my photos/%d.jpg\0" % n + struct.pack("<Q24x", 1) for n in (1, 2)]
    (tmp_path / "images.bin").write_bytes(struct.pack("<Q", 2) + b"".join(records))
    for folder in (tmp_path / "text", tmp_path):
        cameras = read_project(folder).cameras
        assert [camera.photo for camera in cameras] == ["my photos/1.jpg", "my photos/2.jpg"]
        assert cameras[1].lens == Lens((640, 480), (900, 910), (320, 240), (-0.1, 0.02, 0), (0.001, 0.002))
        np.testing.assert_allclose(cameras[1].to_camera(np.array([[10.0, 0, 0]])), [[1, 12, 3]])


def test_an_unsupported_lens_is_refused_by_name(tmp_path):
    (tmp_path / "cameras.txt").write_text("1 OPENCV_FISHEYE 640 480 1 1 1 1 0 0 0 0\n")
    (tmp_path / "images.txt").touch()
    with pytest.raises(UserError, match="OPENCV_FISHEYE"):
        read_project(tmp_path)
