"""The simulated cloud in other formats, frames and units gives the same labels, or a refusal with its cause."""

import re
import struct
from dataclasses import replace

import laspy
import numpy as np
import pye57
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyproj import CRS, Transformer
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from penet.core.errors import UserError
from penet.geo.frames import FOOT, WGS84, Frame, check_datums, parse_frame
from penet.geo.layers import read_layers
from penet.survey import clouds
from penet.survey.cameras import pix4d, read_project
from penet.survey.clouds.scan import Scan

US_FOOT = 1200 / 3937
POLISH_FEET = CRS("+proj=tmerc +lon_0=19 +k=0.9993 +x_0=500000 +y_0=-5300000 +ellps=GRS80 +units=ft +type=crs")


@pytest.fixture(scope="module")
def points(survey):
    return laspy.read(survey / "cloud.laz").xyz


def write_las(path, points, crs=None, scales=(0.001, 0.001, 0.001), version="1.4", keys=()):
    header = laspy.LasHeader(point_format=6 if version == "1.4" else 3, version=version)
    header.offsets, header.scales = points[:1].sum(0).round(), np.array(scales)
    if crs:
        header.add_crs(CRS(crs))
    for id_, value in keys:
        (directory,) = header.vlrs.get("GeoKeyDirectoryVlr")
        directory.geo_keys.append(laspy.vlrs.known.GeoKeyEntryStruct(id_, 0, 1, value))
        directory.geo_keys_header.number_of_keys += 1
    cloud = laspy.LasData(header)
    cloud.x, cloud.y, cloud.z = points.T
    cloud.write(path)
    return path


def write_ply(path, points, encoding="binary_little_endian", ending="\n"):
    fields = ["double x", "uchar red", "float64 y", "double z"]
    lines = ["ply", f"format {encoding} 1.0", "comment é", f"element vertex {len(points)}"]
    lines += [*(f"property {field}" for field in fields), "element face 0", "property list uchar int i", "end_header"]
    rows = np.zeros(len(points), np.dtype("f8,u1,f8,f8").newbyteorder(">" if "big" in encoding else "<"))
    rows["f0"], rows["f2"], rows["f3"] = points.T
    body = "".join(" ".join(map(repr, row)) + ending for row in rows.tolist()).encode() if encoding == "ascii" else b""
    path.write_bytes((ending.join(lines) + ending).encode() + (body or rows.tobytes()))
    return path


def reprojected(points, crs):
    return np.column_stack([*Transformer.from_crs(2180, crs, always_xy=True).transform(*points.T[:2]), points[:, 2]])


def as_e57(folder, points):
    with pye57.E57(str(folder / "scans.e57"), mode="w") as file:
        for part, angle in zip(np.array_split(points, 2), (30, 200), strict=True):
            turn, station = Rotation.from_euler("z", angle, degrees=True), part.mean(0)
            axes = dict(
                zip(("cartesianX", "cartesianY", "cartesianZ"), turn.inv().apply(part - station).T, strict=True)
            )
            file.write_scan_raw(axes, rotation=turn.as_quat(scalar_first=True), translation=station)
    return folder / "scans.e57"


def with_stray_points(folder, points):
    """Beside everything lies a copy that is withheld or noise, and far above it more."""
    stray = np.vstack([np.add(points, (0.7, 0.7, 0)), np.add(points[:9], (0, 0, 20_000))])
    cloud = laspy.read(write_las(folder / "a.laz", np.vstack([points, stray]), 2180))
    kinds = np.r_[np.zeros(len(points), int), np.arange(len(stray)) % 3 + 1]
    cloud.classification, cloud.withheld = np.take([0, 7, 18, 0], kinds), kinds == 3
    cloud.write(folder / "a.laz")
    return folder / "a.laz"


def with_stale_bounds(folder, points):
    content = bytearray(write_las(folder / "a.las", points, 2180).read_bytes())
    struct.pack_into("<d", content, 179, points[:, 0].min() + 20)  # the greatest x
    (folder / "a.las").write_bytes(content)
    return folder / "a.las"


def as_openmvs(folder, points):
    fields = [
        *(f"float32 {axis}" for axis in "xyz"),
        "list uint8 uint32 view_indices",
        "list uint8 float32 view_weights",
    ]
    lines = ["ply", "format binary_little_endian 1.0", f"element vertex {len(points)}"]
    lines += [*(f"property {field}" for field in fields), "property uint8 red", "end_header\n"]
    rows = (points - (492e3, 321e3, 280)).astype("<f4")
    body = b"".join(row.tobytes() + (bytes([n % 4]) + bytes(n % 4 * 4)) * 2 + b"r" for n, row in enumerate(rows))
    (folder / "a.ply").write_bytes("\n".join(lines).encode() + body)
    return folder / "a.ply"


CLOUDS = {
    "stray points": with_stray_points,
    "stale bounds": with_stale_bounds,
    "openmvs": as_openmvs,
    "ply": lambda folder, points: write_ply(folder / "a.PLY", points),
    "ply less the project's offset": lambda folder, points: write_ply(folder / "a.ply", points - (492e3, 321e3, 280)),
    "e57": as_e57,
    "utm": lambda folder, points: write_las(folder / "a.laz", reprojected(points, 32634), 32634, version="1.2"),
    "degrees": lambda folder, points: write_las(folder / "a.las", reprojected(points, 4326), 4326, (1e-8, 1e-8, 1e-3)),
    "web mercator": lambda folder, points: write_las(folder / "a.las", reprojected(points, 3857), 3857),
    "feet": lambda folder, points: write_las(folder / "a.las", points / FOOT, POLISH_FEET),
    "heights in feet": lambda folder, points: write_las(folder / "a.las", points / (1, 1, US_FOOT), "EPSG:2180+6360"),
    "feet in the keys alone": lambda folder, points: write_las(
        folder / "a.las", points / US_FOOT, 2180, version="1.2", keys=[(3076, 9003), (4099, 9003)]
    ),
}


@pytest.mark.parametrize("kind", CLOUDS)
def test_any_format_frame_and_unit_gives_the_same_labels(points, same_labels, tmp_path, kind):
    same_labels(cloud=CLOUDS[kind](tmp_path, points), least=0.97)


def test_shuffled_tiles_in_small_blocks_change_nothing(points, same_labels, monkeypatch, tmp_path):
    monkeypatch.setattr(clouds.parts, "BLOCK", 37_001)
    (tmp_path / "tiles/more").mkdir(parents=True)
    points = np.random.default_rng(0).permutation(points)
    west = points[:, 0] < 492_045  # through the gate
    write_las(tmp_path / "tiles/west.LAZ", points[west], 2180)
    write_las(tmp_path / "tiles/more/east.las", points[~west])
    write_las(tmp_path / "tiles/empty.las", points[:0])
    (tmp_path / "tiles/._west.laz").write_text("not a cloud")
    same_labels(cloud=tmp_path / "tiles", least=0.999)


def rewritten(survey, folder, change, wkt):
    cameras = [replace(camera, position=change(camera.position)) for camera in read_project(survey / "params").cameras]
    pix4d.write(folder / "params", "p", cameras, np.zeros(3), wkt)
    return folder / "params"


def test_a_survey_wholly_in_local_feet(survey, points, load, same_labels, tmp_path):
    cameras = rewritten(survey, tmp_path, lambda position: position / FOOT, "")
    marks = load(survey / "objects.geojson")
    for geometry in (feature["geometry"] for feature in marks["features"]):
        geometry["coordinates"] = np.divide(geometry["coordinates"], FOOT).tolist()
    del marks["crs"]
    (tmp_path / "m.geojson").write_text(str(marks).replace("'", '"'))
    cloud = write_las(tmp_path / "a.las", points / FOOT)
    out = same_labels(cameras=cameras, cloud=cloud, objects=tmp_path / "m.geojson", cloud_crs="feet", least=0.97)
    assert laspy.read(out / "points/1.laz").z.min() == pytest.approx(280 / FOOT, abs=5)


@pytest.mark.parametrize(
    ("change", "wkt", "cloud_crs", "message"),
    [
        (lambda p: p, "EPSG:2180+9651", "EPSG:2180+5773", "EGM96 geoid, and PROJ has no grid"),
        (lambda p: p[[1, 0, 2]], "EPSG:2180", None, "x and y swapped"),
        (lambda p: p / FOOT, "", None, "far from the cloud.*unit"),
        (lambda p: p, "EPSG:32634", None, "UTM zone 34N.*far from the cloud"),
        (lambda p: p, "", "EPSG:4326", "no place in WGS 84"),
        (lambda p: p, POLISH_FEET.srs.replace("GRS80", "krass").replace("=ft", "=m"), None, "knows no shift"),
    ],
)
def test_a_mismatch_is_refused_with_its_cause(
    survey, refused, survey_settings, tmp_path, change, wkt, cloud_crs, message
):
    words = survey_settings(cameras=rewritten(survey, tmp_path, change, wkt), cloud_crs=cloud_crs)
    assert re.search(message, refused("labels", *words))


def test_floats_too_coarse_for_their_place_are_refused(points, refused, survey_settings, tmp_path):
    header = f"ply\nformat binary_little_endian 1.0\nelement vertex {len(points)}\n"
    header += "".join(f"property float {axis}\n" for axis in "xyz") + "end_header\n"
    (tmp_path / "a.ply").write_bytes(header.encode() + points.astype("<f4").tobytes())
    assert "32-bit floats" in refused("labels", *survey_settings(cloud=tmp_path / "a.ply"))


def test_a_rough_datum_shift_is_taken_once_it_is_named(survey, points, refused, survey_settings, same_labels, tmp_path):
    cloud = write_las(tmp_path / "a.las", reprojected(points, 3334), 3334)
    message = refused("labels", *survey_settings(cloud=cloud))
    same_labels(cloud=cloud, datum_shift=re.search(r"datum_shift=(\S+)", message)[1], least=0.95)


def test_a_null_shift_of_several_metres_is_refused_too():
    place, state_plane = np.array([-74.0, 40.7, 0]), parse_frame("EPSG:2263", "")
    with pytest.raises(UserError, match=r"good to [24] m only") as refusal:
        check_datums(place, WGS84, state_plane, None, "The marks are")
    check_datums(place, WGS84, state_plane, re.search(r"datum_shift=(\S+)", str(refusal.value))[1], "")


def test_locate_writes_a_layer_in_the_unit_of_its_crs(penet, survey, labelled, points, tmp_path):
    words = f"detections={labelled / 'annotations.json'}", f"cameras={survey / 'params'}", "formats=gpkg"
    out = penet("locate", *words, f"cloud={CLOUDS['feet in the keys alone'](tmp_path, points)}", out=tmp_path / "out")
    (layer,) = read_layers(out / "objects.gpkg")
    assert layer.shapes[0].x == pytest.approx(points[0, 0], abs=300)


def test_one_height_datum_in_two_units_is_no_mismatch(survey, points, same_labels, tmp_path):
    cameras = rewritten(survey, tmp_path, lambda position: position, "EPSG:2180+5703")
    same_labels(cameras=cameras, cloud=CLOUDS["heights in feet"](tmp_path, points), least=0.97)


@given(st.integers(0, 99), st.sampled_from(["ascii", "binary_big_endian"]), st.sampled_from(["\n", "\r\n"]))
def test_ply_survives_any_spelling(tmp_path_factory, seed, encoding, ending):
    points = np.random.default_rng(seed).normal(5e6, 100, (1 + seed, 3))
    path = write_ply(tmp_path_factory.getbasetemp() / "any.ply", np.vstack([points, [np.nan] * 3]), encoding, ending)
    np.testing.assert_array_equal(np.vstack([block.points for block in clouds.read_blocks(path)]), points)


@pytest.mark.parametrize("kind", ["ply", "e57"])
def test_a_truncated_cloud_is_refused(points, tmp_path, kind):
    path = CLOUDS[kind](tmp_path, points[:9000])
    path.write_bytes(path.read_bytes()[:-3000])
    with pytest.raises(UserError, match=f"{path.name} cannot be read"):
        clouds.find_tiles(path)


def test_a_scan_returns_every_point_of_a_box_however_far_apart_they_are(monkeypatch, tmp_path):
    monkeypatch.setattr(clouds.parts, "BLOCK", 5000)
    patch = np.random.default_rng(1).uniform(0, 40, (9000, 3)).round(3)
    points = np.vstack([np.add(patch, (4096 * step, 0, step)) for step in range(3)])  # they share the sieve's slots
    tiles = clouds.find_tiles(write_las(tmp_path / "a.laz", points))
    for steps in ([0, 2], [1], [0, 1, 2]):
        scan, boxes = (
            Scan(tiles, Frame(), np.zeros(3)),
            np.array([[5 + 4096 * s, 5, 15 + 4096 * s, 20.0] for s in steps]),
        )
        scan.gather(boxes)
        for box in boxes:
            found, wanted = (
                p[((p[:, :2] > box[:2]) & (p[:, :2] < box[2:])).all(1)] for p in (scan.points_in(box)[0], points)
            )
            assert len(found) == pytest.approx(len(wanted), abs=1)
            assert KDTree(found).query(wanted)[0].mean() < 0.002
    assert scan.space.holds(points).mean() > 0.99
