"""Bringing the cameras onto a cloud that does not agree with them."""

import re
import shutil

import laspy
import numpy as np
import pytest
from pyproj import CRS

from penet.core.errors import UserError
from penet.core.settings import defaults
from penet.geo.frames import parse_frame
from penet.survey.cameras import colmap, read_project
from penet.survey.cameras.photos import match_photos
from penet.survey.georeference import ties
from penet.survey.georeference.alignment import align
from penet.survey.georeference.reconcile import open_survey
from penet.survey.georeference.settings import Georeference
from tests.geotagged import ORIGIN, Ground, fly

PLAN = [(0, 0), (11, 0), (22, 0), (33, 0)]


class Site:
    def __init__(self, folder, relief):
        self.folder, self.ground = folder, Ground(relief)
        self.truth = fly(folder / "photos", self.ground, PLAN)
        colmap.write(folder / "model", self.truth, np.zeros((0, 3)), parse_frame("EPSG:32634", ""))

    def align(self, shift, coloured=False, cameras="model", exact=False, **settings):
        """With the cloud moved by `shift`: the fit, and by how much the cameras miss following it."""
        plan = ORIGIN[:2] + np.mgrid[-25:58:0.2, -32:32:0.2].T
        plan += np.random.default_rng(0).uniform(-0.1, 0.1, plan.shape)
        cloud = laspy.create(point_format=2 * coloured, file_version="1.2")
        cloud.header.offsets = ORIGIN
        cloud.header.add_crs(CRS.from_epsg(32634))
        cloud.xyz = np.column_stack([flat := plan.reshape(-1, 2), self.ground.heights(flat)]) + shift
        if coloured:
            cloud.green = self.ground.shades(plan).ravel()
        cloud.write(file := self.folder / "cloud.las")
        settings = Georeference(**defaults("georeference") | {"cameras": self.folder / cameras} | settings)
        site = open_survey(read_project(settings.cameras), file, settings)
        (scan := site.scan()).gather(np.zeros((0, 4)))
        self.matched = match_photos(site.cameras, self.folder / "photos")
        fit = align(self.matched, scan, site, settings, exact)
        gaps = [camera.position - true.position for camera, true in zip(fit.cameras, self.truth, strict=False)]
        return fit, np.linalg.norm(np.mean(gaps, 0) - shift)


@pytest.fixture(scope="module")
def hills(tmp_path_factory):
    return Site(tmp_path_factory.mktemp("hills"), 1.5)


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    return Site(tmp_path_factory.mktemp("plain"), 0)


def test_a_survey_that_agrees_is_left_alone(hills):
    fit, _ = hills.align((0, 0, 0))
    assert fit.cameras is hills.matched.cameras
    assert not fit.notes


@pytest.mark.parametrize("shift", [(-1.7, 2, 1.2), (6, -5, -34)])
def test_a_shift_is_found_by_shape_alone(hills, shift):
    fit, miss = hills.align(shift)
    assert miss < 0.15
    assert list(map(float, re.findall(r"(\S+) m ", fit.notes[0]))) == pytest.approx(shift, abs=0.15)


def test_a_stated_offset_is_taken_with_no_matching(hills, monkeypatch):
    monkeypatch.delattr(ties, "Matcher")
    fit, miss = hills.align((2, 1, 0), camera_offset="2,0,0")
    assert miss == pytest.approx(1)
    assert not fit.notes


def test_photos_as_cameras_are_fitted_with_their_ties(hills):
    fit, miss = hills.align((2, -1.5, 30), cameras="photos", exact=True)
    assert miss < 0.4
    points = fit.ties - (2, -1.5, 30)
    assert np.median(np.abs(points[:, 2] - hills.ground.heights(points[:, :2]))) < 0.15


def test_a_flat_site_is_fitted_by_colour(plain):
    assert plain.align((2, -1.5, 0.6), coloured=True)[1] < 0.15


def test_a_flat_site_with_no_colour_is_refused_if_it_shows_a_misfit(plain):
    with pytest.raises(UserError, match=r"cannot be compared in plan.*about \+0\.[89] m higher"):
        plain.align((2, -1.5, 0.85))
    fit, _ = plain.align((0, 0, 0))
    assert fit.cameras is plain.matched.cameras
    assert fit.notes == ["The photos could not show whether the cameras and the cloud agree in plan."]


def test_gps_alone_serves_a_map_but_not_labels(plain):
    fit, _ = plain.align((0, 0, 20), cameras="photos")
    assert np.median(fit.ties[:, 2]) == pytest.approx(ORIGIN[2] + 20, abs=0.3)
    with pytest.raises(UserError, match=r"GPS is good to about 2\.\d m.*camera_offset="):
        plain.align((0, 0, 20), cameras="photos", exact=True)


def test_tags_alone_are_tied_by_the_take_off(plain):
    (plain.folder / "one").mkdir()
    shutil.copy(plain.folder / "photos/DJI_0000.JPG", plain.folder / "one")
    fit, miss = plain.align((0, 0, -45), cameras="one")
    assert miss < 1
    assert "took off from the ground" in fit.notes[0]


def test_an_offset_needs_three_numbers(refused, survey_settings):
    assert "three numbers" in refused("labels", *survey_settings(camera_offset="1,2"))
