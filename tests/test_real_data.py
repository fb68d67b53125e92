"""Checks against other people's files. They skip when those are absent."""

from pathlib import Path

import numpy as np
import pytest

from penet.core.errors import UserError
from penet.formats import visdrone
from penet.survey import cloud
from penet.survey.cameras import read_cameras


def control_residuals(params):
    """Pixels between each ground-control mark and the projection of its estimated position."""
    cameras = {Path(camera.photo).stem: camera for camera in read_cameras(params)[0]}
    rows = [line.split(",") for line in next(params.glob("*measured_estimated_gcps*")).read_text().splitlines()[1:]]
    points = {f"GCP_{row[0]}": np.array([row[4:7]], float) for row in rows if len(row) > 7}
    residuals = []
    for words in map(str.split, next(params.glob("*tp_bingo.txt")).read_text().splitlines()):
        if len(words) == 2:
            camera, sensor = cameras[words[0]], np.array(words[1].split("_")[1:], float)
        elif words and words[0] in points:
            marked = (0.5 + np.array(words[1:], float) * (1, -1) / sensor) * camera.lens.size
            residuals.append(np.linalg.norm(camera.project(points[words[0]])[0][0] - marked))
    return np.array(residuals)


@pytest.mark.parametrize("project", ["pix4d_chula_p1", "pix4d_chula_ca502_rig"])
def test_pix4d_matches_the_ground_control_marks(real_data, project):
    residuals = control_residuals(real_data / "cameras" / project / "params")
    rms = np.sqrt(np.mean(residuals**2))
    print(f"{project}: {rms:.2f} px RMS on {len(residuals)} marks")
    assert len(residuals) > 50
    assert rms < 0.5


def test_colmap_matches_its_observations(real_data):
    folder = real_data / "cameras/colmap_crane_mast"
    tracks, images = (
        [line.split() for line in (folder / name).read_text().splitlines() if line[0] != "#"]
        for name in ("points3D.txt", "images.txt")
    )
    points, residuals = {int(row[0]): np.array(row[1:4], float) for row in tracks}, []
    for camera, row in zip(read_cameras(folder)[0], images[1::2], strict=True):
        seen = np.array([mark for mark in np.array(row, float).reshape(-1, 3) if mark[2] in points])
        residuals += list(
            np.linalg.norm(camera.project(np.array([points[i] for i in seen[:, 2]]))[0] - seen[:, :2], axis=1)
        )
    assert np.median(residuals) == pytest.approx(0.98, abs=0.02)


@pytest.mark.parametrize("project", ["colmap_binary", "pix4d_adliswil", "pix4d_easyidp"])
def test_other_projects_parse(real_data, project):
    assert len(read_cameras(real_data / "cameras" / project)[0]) > 5


def test_a_merged_pix4d_project_is_refused(real_data):
    with pytest.raises(UserError, match="merge"):
        read_cameras(real_data / "cameras/pix4d_almere_aerial")


def test_a_cloud_whose_keys_say_feet_is_refused(real_data):
    with pytest.raises(UserError, match="metres"):
        cloud.read_header(next((real_data / "clouds").rglob("mvk-thin.las")))


def test_every_car_of_the_office_park_is_boxed(real_data, penet, load, tmp_path):
    files = {"cameras": "sparse", "cloud": "cloud.laz", "objects": "cars.geojson", "images": "images"}
    penet("labels", *(f"{k}={real_data / 'surveys/office-park' / v}" for k, v in files.items()), out=tmp_path)
    labels = [label for label in load(tmp_path / "annotations.json")["annotations"] if not label["iscrowd"]]
    assert {label["object_id"] for label in labels} == set(range(1, 18))


def test_the_coco_protocol_reproduces_the_reference_scores(real_data, penet, load, tmp_path):
    penet("evaluate", f"data.root={real_data}/visdrone", f"predictions={real_data}/visdrone-detections", out=tmp_path)
    metrics = load(tmp_path / "metrics.json")
    assert [metrics[name] for name in ("AP", "AP50", "AP75")] == pytest.approx([5.8932, 14.6128, 3.9631], abs=1e-3)


def test_odd_annotation_files_lose_no_row(real_data):
    for path in (real_data / "visdrone-odd-annotations").glob("*.txt"):
        assert len(visdrone.read_rows(path)) == len(path.read_text().split())
