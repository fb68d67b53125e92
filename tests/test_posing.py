"""Posing geotagged photos by matching, tied to their GPS."""

from dataclasses import replace

import numpy as np
import pycolmap
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from penet.geo.frames import WGS84, convert, parse_frame
from penet.survey.cameras import colmap, read_project
from penet.survey.cameras.camera import Camera, Guess
from penet.survey.posing import mapping
from penet.survey.posing.pairs import neighbours
from penet.survey.posing.tying import Model, tied
from tests.geotagged import LENS, ORIGIN, Ground, fly, ground_errors, save

DOWN = np.diag([1.0, -1, -1])


def tagged(positions):
    return [Camera("", LENS, DOWN, position, guess=Guess(2, 3, 0.03, 0.07, 0.04)) for position in positions]


@pytest.fixture(scope="module")
def corridor(tmp_path_factory):
    """A straight strip along a hillside, with two headings wrong by half a turn, and one photo far from the rest."""
    folder, ground = tmp_path_factory.mktemp("corridor"), Ground(0.5, slope=0.15)
    plan = [*((12 * x, 0) for x in range(7)), (150, 0)]
    truth = fly(folder, ground, plan, replace(LENS, radial=(-0.05, 0, 0)), yaws=[4, 180, 180, -5, 3, 5, 4, 4])
    return folder, ground, truth, read_project(folder)


def test_a_corridor_is_posed_without_rolling(corridor):
    _, ground, truth, project = corridor
    assert project.frame.crs.to_epsg() == 32634
    assert ground_errors(project.cameras[:7], truth[:7], ground).max() < 0.7
    for camera, true in zip(project.cameras[:7], truth, strict=False):
        assert np.degrees(Rotation.from_matrix(camera.rotation.T @ true.rotation).magnitude()) < 1
    assert np.median(np.abs(project.ties[:, 2] - ground.heights(project.ties[:, :2]))) < 0.5


def test_a_photo_that_matches_none_keeps_its_tags_and_their_doubt(corridor):
    *matched, alone = corridor[3].cameras
    assert not any(camera.guess for camera in matched)
    assert np.degrees(alone.guess.heading) > 45  # as its neighbours' tags proved
    assert (alone.above_take_off, alone.lens) == (40, matched[0].lens)
    assert corridor[3].notes == ["1 of 8 photos match no others, and have only their tags: DJI_0007.JPG."]


def test_poses_are_cached_until_a_photo_changes(corridor, monkeypatch):
    folder, *_, project = corridor
    monkeypatch.delattr(mapping, "solve")
    np.testing.assert_array_equal(read_project(folder).ties, project.ties)
    (folder / "DJI_0003.JPG").touch()
    with pytest.raises(ImportError):
        read_project(folder)


@pytest.mark.parametrize("crs", ["EPSG:32634", "EPSG:2263"])
def test_the_written_model_reads_back(corridor, tmp_path, crs):
    project, frame = corridor[3], parse_frame(crs, "")
    colmap.write(tmp_path, project.cameras, project.ties, frame)
    assert pycolmap.Reconstruction(tmp_path).num_points3D() == len(project.ties)
    again = read_project(tmp_path)
    assert again.frame == frame
    for camera, own in zip(again.cameras, project.cameras[:7], strict=True):
        pixels = camera.project(project.ties[:20] / frame.unit)[0]
        np.testing.assert_allclose(pixels, own.project(project.ties[:20])[0], atol=1e-3)


def test_photos_from_one_spot_have_no_scale(tmp_path):
    fly(tmp_path, Ground(), [(0, 0), (0.5, 0), (1, 0.5)])
    assert all(camera.guess for camera in read_project(tmp_path).cameras)


def test_labels_refuse_photos_that_do_not_match(refused, survey, survey_settings, tmp_path):
    project = read_project(survey / "params")
    place = convert(project.cameras[0].position[None], project.frame, WGS84)[0]
    save(tmp_path / "photos/a.jpg", np.zeros((30, 40, 3), np.uint8), place)
    assert "tags alone are too rough" in refused("labels", *survey_settings(cameras=tmp_path / "photos", images="null"))


@settings(max_examples=10)
@given(st.integers(0, 1000), st.sampled_from([5, 90]), st.floats(0.01, 100))
def test_a_line_is_tied_from_any_frame_and_untwisted(seed, count, scale):
    positions = np.outer(np.arange(count), (12, 0, 0))
    frame = Rotation.random(rng=seed)
    twists = Rotation.from_rotvec(np.outer(np.arange(count), (0.001, 0, 0)))
    rotations = DOWN @ (frame * twists).inv().as_matrix()
    ties = positions + twists.apply((0, 0, -40))
    model = Model(np.arange(count), rotations, *(scale * frame.apply(p) for p in (positions, ties)), np.arange(count))
    placed, _ = tied(model, tagged(positions + ORIGIN))
    assert np.median(np.linalg.norm(placed.ties - (positions + ORIGIN - (0, 0, 40)), axis=1)) < 0.1


def test_pairs_are_few_and_join_the_strips():
    positions = np.array([(4.0 * x, 25.0 * y, 40) for y in range(10) for x in range(100)])
    pairs = np.array(neighbours(tagged(positions)))
    assert len(pairs) < 7 * len(positions)
    assert len(np.unique(pairs[np.ptp(pairs // 100, axis=1) == 1])) > 0.9 * len(positions)


def test_the_beach_is_posed_as_odm_posed_it(real_data):
    adjusted = {camera.photo: camera for camera in read_project(real_data / "surveys/beach/odm").cameras}
    for camera in read_project(real_data / "surveys/beach/images").cameras:
        other = adjusted[camera.photo]
        assert np.linalg.norm(camera.position - other.position) < 1
        assert np.degrees(Rotation.from_matrix(camera.rotation.T @ other.rotation).magnitude()) < 2.5
