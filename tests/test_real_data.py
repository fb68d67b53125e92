"""Checks against other people's files. They skip when those are absent."""

import json
import struct
from pathlib import Path

import laspy
import numpy as np
import pytest
import shapely
from PIL import Image
from scipy.optimize import least_squares
from scipy.spatial import KDTree

from penet.core.errors import UserError
from penet.datasets.masks import photos_with_masks, read_mask
from penet.formats import visdrone
from penet.geo.frames import convert, parse_frame
from penet.survey import clouds
from penet.survey.cameras import read_project
from penet.survey.cameras.camera import moved
from penet.survey.cameras.documents import zipped_xml
from penet.survey.cameras.project import from_opk
from penet.survey.isolation import auto, ground
from penet.survey.isolation.sites import Site, within


def control_residuals(params):
    """Pixels between each ground-control mark and the projection of its estimated position."""
    cameras = {Path(camera.photo).stem: camera for camera in read_project(params).cameras}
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
    for camera, row in zip(read_project(folder).cameras, images[1::2], strict=True):
        seen = np.array([mark for mark in np.array(row, float).reshape(-1, 3) if mark[2] in points])
        residuals += list(
            np.linalg.norm(camera.project(np.array([points[i] for i in seen[:, 2]]))[0] - seen[:, :2], axis=1)
        )
    assert np.median(residuals) == pytest.approx(0.98, abs=0.02)


def test_binary_colmap_matches_its_observations(real_data):
    folder = real_data / "cameras/colmap_binary"
    content, points, at = (folder / "points3D.bin").read_bytes(), {}, 8
    while at < len(content):
        id_, x, y, z, *_, track = struct.unpack_from("<Q3d3BdQ", content, at)
        points[id_], at = (x, y, z), at + 51 + 8 * track
    content, residuals, at = (folder / "images.bin").read_bytes(), [], 8
    for camera in read_project(folder).cameras:
        at = content.index(b"\0", at + 64) + 1
        seen = np.frombuffer(content, "2f8,i8", *struct.unpack_from("<Q", content, at), at + 8)
        at, seen = at + 8 + seen.nbytes, seen[seen["f1"] >= 0]
        pixels = camera.project(np.array([points[id_] for id_ in seen["f1"]]))[0]
        residuals += list(np.linalg.norm(pixels - seen["f0"], axis=1))
    assert np.median(residuals) == pytest.approx(0.74, abs=0.02)


def metashape_marks(psx):
    """The project, its chunk, and for each marker id the cameras that show it and where."""
    project = read_project(psx)
    chunk, frame = (
        zipped_xml(psx.with_suffix(".files") / name, "doc.xml") for name in ("0/chunk.zip", "0/0/frame.zip")
    )
    named = {camera.photo: camera for camera in project.cameras}
    cameras = {c.get("camera_id"): named.get(c.find("photo").get("path")) for c in frame.findall("cameras/camera")}
    marks = {
        marker.get("marker_id"): [
            (cameras[spot.get("camera_id")], (float(spot.get("x")), float(spot.get("y"))))
            for spot in marker
            if cameras.get(spot.get("camera_id")) and spot.get("pinned") == "true"
        ]
        for marker in frame.findall("markers/marker")
    }
    return project, chunk, marks


def residuals_at(point, seen):
    return np.concatenate([camera.project(point[None])[0][0] - pixel for camera, pixel in seen])


def rms(residuals):
    return np.sqrt(2 * np.mean(np.concatenate(residuals) ** 2))


def test_metashape_matches_its_surveyed_markers_in_the_swiss_grid(real_data):
    project, chunk, marks = metashape_marks(next((real_data / "cameras/metashape_thermal").glob("*.psx")))
    placed = moved(project.cameras, lambda points: convert(points, project.frame, project.exported))
    placed = dict(zip(project.cameras, placed, strict=True))
    residuals = [
        residuals_at(np.array([marker[0].get(axis) for axis in "xyz"], float), [(placed[c], p) for c, p in seen])
        for marker in chunk.findall("markers/marker[reference]")
        if (seen := marks.get(marker.get("id")))
    ]
    print(f"metashape_thermal: {rms(residuals):.2f} px RMS on {len(np.concatenate(residuals)) // 2} marks")
    assert rms(residuals) == pytest.approx(1.36, abs=0.03)


def test_metashapes_rolling_shutter_matches_triangulated_markers(real_data):
    residuals = []
    for seen in metashape_marks(real_data / "cameras/metashape_easyidp/goya_test.psx")[2].values():
        if len(seen) > 2:
            rays = np.array([np.r_[np.subtract(p, c.lens.centre) / c.lens.focal, 1] @ c.rotation for c, p in seen])
            across = np.eye(3) - rays[:, :, None] * rays[:, None] / (rays**2).sum(1)[:, None, None]
            start = np.linalg.solve(across.sum(0), sum(a @ c.position for a, (c, _) in zip(across, seen, strict=True)))
            residuals.append(least_squares(residuals_at, start, args=(seen,)).fun)
    print(f"goya: {rms(residuals):.2f} px RMS on {len(np.concatenate(residuals)) // 2} marks")
    assert rms(residuals) < 0.6


@pytest.mark.parametrize(("name", "median"), [("opensfm_berlin", 0.80), ("odm_old_frame", 0.08)])
def test_opensfm_matches_its_tracks(real_data, name, median):
    folder = real_data / "cameras" / name
    cameras = {camera.photo: camera for camera in read_project(folder).cameras}
    points = json.loads(next(folder.rglob("reconstruction*.json")).read_text())[0]["points"]
    matrix = next(map(np.loadtxt, folder.rglob("geocoords_transformation.txt")), np.eye(4))
    residuals = []
    for photo, track, _, x, y, *_ in map(str.split, next(folder.rglob("tracks*.csv")).read_text().splitlines()[1:]):
        if photo in cameras and track in points:
            size = np.array(cameras[photo].lens.size)
            point = (matrix @ [*points[track]["coordinates"], 1])[:3]
            pixel = np.array([x, y], float) * size.max() + size / 2
            residuals.append(np.linalg.norm(residuals_at(point, [(cameras[photo], pixel)])))
    print(f"{name}: median {np.median(residuals):.2f} px on {len(residuals)} observations")
    assert np.median(residuals) == pytest.approx(median, abs=0.02)


def test_newer_odm_matches_its_exported_poses(real_data):
    folder = real_data / "cameras/odm_orthority"
    project, rows = read_project(folder), map(str.split, (folder / "io/odm_xyz_opk.csv").read_text().splitlines()[1:])
    poses = {row[0].strip("'"): np.array(row[1:7], float) for row in rows}
    assert project.frame.crs.to_epsg() == 32651
    for camera in project.cameras:
        np.testing.assert_allclose(camera.position, poses[camera.photo][:3], atol=0.002)
        np.testing.assert_allclose(camera.rotation, np.diag([1, -1, -1]) @ from_opk(poses[camera.photo][3:]), atol=1e-4)


@pytest.mark.parametrize(
    ("project", "count"),
    [
        ("pix4d_adliswil", 252),
        ("pix4d_easyidp", 168),
        ("contextcapture_gw", 2198),
        ("metashape_geomapi/railway.xml", 191),
        ("metashape_geomapi/road.xml", 78),
        ("metashape_easyidp/wheat_tanashi.psx", 138),
    ],
)
def test_other_projects_parse(real_data, project, count):
    assert len(read_project(real_data / "cameras" / project).cameras) == count


def test_the_opf_examples_fisheye_is_refused_by_name(real_data):
    with pytest.raises(UserError, match="fisheye"):
        read_project(real_data / "cameras/opf_spec_examples")


def test_a_merged_pix4d_project_is_refused(real_data):
    with pytest.raises(UserError, match="merge"):
        read_project(real_data / "cameras/pix4d_almere_aerial")


@pytest.mark.parametrize(
    ("name", "scales"),
    [
        ("mvk-thin.las", [0.3048006] * 3),
        ("autzen-thin-srs.las", [0.3048] * 3),
        ("simple.copc.laz", [1, 1, 0.3048006]),
        ("warsaw_small.las", [1, 1, 1]),
    ],
)
def test_the_units_of_odd_las_files(real_data, name, scales):
    (tile,) = clouds.find_tiles(next((real_data / "clouds").rglob(name)))
    assert tile.frame.scales == pytest.approx(scales, abs=1e-7)


def test_one_cloud_in_feet_degrees_and_utm_lands_in_one_place(real_data):
    def middle(name):
        (tile,) = clouds.find_tiles(real_data / "clouds/las_pdal/autzen" / name)
        points = np.vstack([block.points for block in clouds.read_blocks(tile.path)])
        return convert(points, tile.frame, parse_frame("EPSG:26910", name))

    utm = middle("autzen-utm.las")
    assert np.abs(middle("autzen-dd.las") - utm).max() < 2
    assert np.median(KDTree(middle("autzen-thin-srs.las")).query(utm)[0]) < 2


def test_every_cloud_is_read_whole_or_is_empty(real_data, monkeypatch):
    monkeypatch.setattr(clouds.parts, "BLOCK", 400)
    empty = set()
    for path in clouds.cloud_files(real_data / "clouds"):
        if path.stat().st_size > 100_000 and path.suffix == ".laz":
            continue
        try:
            clouds.find_tiles(path)
            blocks = {block.number: block.points for block in clouds.read_blocks(path)}
        except UserError:
            empty.add(path.name)
            continue
        (last,) = clouds.read_blocks(path, max(blocks).__eq__)
        np.testing.assert_array_equal(last.points, blocks[last.number])
        if path.suffix in (".las", ".laz"):
            cloud = laspy.read(path)
            unwanted = np.isin(cloud.classification, (7, 18)) | np.asarray(cloud.withheld, bool)
            np.testing.assert_allclose(np.vstack(list(blocks.values())), cloud.xyz[~unwanted])
    assert empty == {"no-points.las", "1.2-no-points.las", "ZeroPoints.e57", "PinholeImageWithDistortionParameters.e57"}


def test_the_ground_filter_on_the_isprs_samples(real_data):
    samples = [laspy.read(path) for path in (real_data / "clouds/isprs").glob("*.laz")]
    assert np.mean([np.mean(ground.heights_above_ground(s.xyz)[1] != (s.classification == 2)) for s in samples]) < 0.06


def test_a_lattice_pylon_keeps_its_arms_and_loses_its_wires(real_data):
    cloud = laspy.read(real_data / "clouds/pylon/12AN2_20.laz")
    pylon = cloud.xyz[cloud.classification == 15]
    mark = shapely.Point(np.median(pylon[:, :2], axis=0))
    kept = auto.isolate(Site(cloud.xyz[within(mark.buffer(14), cloud.xyz)], mark, mark.buffer(12))).points
    np.testing.assert_allclose([kept.min(0), kept.max(0)], [pylon.min(0), pylon.max(0)], atol=2.2)


def test_every_car_of_the_office_park_is_boxed(real_data, penet, load, tmp_path):
    files = {"cameras": "sparse", "cloud": "cloud.laz", "objects": "cars.geojson", "images": "images"}
    penet("labels", *(f"{k}={real_data / 'surveys/office-park' / v}" for k, v in files.items()), out=tmp_path)
    labels = [label for label in load(tmp_path / "annotations.json")["annotations"] if not label["iscrowd"]]
    assert {label["object_id"] for label in labels} == set(range(1, 18))
    assert 460 < len(load(tmp_path / "annotations.json")["annotations"]) < 505  # of 581 in frame, a sixth are hidden


def test_the_coco_protocol_reproduces_the_reference_scores(real_data, penet, load, tmp_path):
    penet("evaluate", f"data.root={real_data}/visdrone", f"predictions={real_data}/visdrone-detections", out=tmp_path)
    metrics = load(tmp_path / "metrics.json")
    assert [metrics[name] for name in ("AP", "AP50", "AP75")] == pytest.approx([5.8932, 14.6128, 3.9631], abs=1e-3)


def test_odd_annotation_files_lose_no_row(real_data):
    for path in (real_data / "visdrone-odd-annotations").glob("*.txt"):
        assert len(visdrone.read_rows(path)) == len(path.read_text().split())


def test_visdrone_scores_equal_the_official_toolkits(penet, load, real_data, tmp_path):
    words = f"data.root={real_data / 'visdrone'}", f"predictions={real_data / 'visdrone-detections'}"
    metrics = load(penet("evaluate", *words, "protocol=visdrone", out=tmp_path) / "metrics.json")
    expected = {
        "AP": 7.255,
        "AP50": 18.5141,
        "AP75": 4.5972,
        "AR1": 0.298,
        "AR10": 2.6684,
        "AR100": 13.6932,
        "AR500": 16.8721,
    }
    assert {name: metrics[name] for name in expected} == pytest.approx(expected, abs=0.005)


def test_uavdt_scores_equal_the_official_toolkits(penet, load, real_data, tmp_path):
    words = "data=uavdt", f"data.root={real_data / 'uavdt'}", f"predictions={real_data / 'uavdt/detections'}"
    metrics = load(penet("evaluate", *words, "protocol=uavdt", out=tmp_path) / "metrics.json")
    assert (metrics["AP"], metrics["split"]) == (pytest.approx(61.1968, abs=0.005), "test")


def test_an_aeroscapes_mask(real_data):
    ((photo, mask),) = photos_with_masks(real_data / "aeroscapes").items()
    assert photo.suffix == ".jpg"
    assert (read_mask(mask) == (np.asarray(Image.open(mask)) == 10)).all()
