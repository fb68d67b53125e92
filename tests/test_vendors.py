"""The simulated flight, written as each tool would write it, gives the labels that its Pix4D files give."""

import json
import re
import shutil
import zipfile
from dataclasses import replace

import cv2
import laspy
import numpy as np
import pytest
from pyproj import CRS, Transformer
from scipy.spatial.transform import Rotation

from penet.core.errors import UserError
from penet.survey.cameras import read_project

POLAND = CRS.from_epsg(2180)
TO_GLOBE = Transformer.from_crs(POLAND, 4326, always_xy=True)
TO_ECEF = Transformer.from_crs(POLAND.to_3d(), 4978, always_xy=True)


@pytest.fixture(scope="module")
def flight(survey):
    return read_project(survey / "params").cameras


def placed(flight, transform):
    """The flight as rigid cameras in another frame."""
    cameras = []
    for camera in flight:
        here, *steps = np.transpose(transform(*(camera.position + np.vstack([np.zeros(3), np.eye(3)])).T))
        turn = Rotation.align_vectors(np.array(steps) - here, np.eye(3))[0].as_matrix()
        cameras.append(replace(camera, rotation=camera.rotation @ turn.T, position=here))
    return cameras


def east_north_up(flight):
    place = (*TO_GLOBE.transform(*flight[0].position[:2]), 0.0)
    local = Transformer.from_pipeline("+proj=topocentric +ellps=WGS84 +lon_0={} +lat_0={} +h_0={}".format(*place))
    return placed(flight, lambda *xyz: local.transform(*TO_ECEF.transform(*xyz))), place


def tags(**values):
    return "".join(f"<{name}>{value}</{name}>" for name, value in values.items())


def words(array):
    return " ".join(map(repr, np.ravel(array).tolist()))


def metashape_chunk(flight, wkt, model="frame"):
    lens, rotation, scale, shift = (
        flight[0].lens,
        Rotation.from_rotvec([1, 2, 0.5]).as_matrix(),
        7.5,
        flight[0].position,
    )
    (width, height), (k1, k2, k3), (p2, p1) = lens.size, lens.radial, lens.tangential
    centre = tags(cx=lens.centre[0] - width / 2, cy=lens.centre[1] - height / 2)
    adjusted = tags(f=lens.focal[1], b1=lens.focal[0] - lens.focal[1], k1=k1, k2=k2, k3=k3, p1=p1, p2=p2) + centre
    sensor = (
        f'<sensor id="4" type="{model}"><resolution width="{width}" height="{height}"/><calibration class="initial">'
        f'<f>99</f></calibration><calibration class="adjusted">{adjusted}</calibration></sensor>'
    )
    cameras = '<camera id="999" sensor_id="4" label="not aligned"/>'
    for number, camera in enumerate(flight):
        pose = np.eye(4)
        pose[:3] = rotation.T @ np.column_stack([camera.rotation.T, (camera.position - shift) / scale])
        cameras += (
            f'<camera id="{number}" sensor_id="4" label="{camera.photo[:-4]}">{tags(transform=words(pose))}</camera>'
        )
    transform = tags(rotation=words(rotation), translation=words(shift), scale=scale)
    body = tags(sensors=sensor, cameras=f'<group label="flight">{cameras}</group>', transform=transform, reference=wkt)
    return f'<chunk>{body}<frames><frame id="0" path="0/frame.zip"/></frames></chunk>'


def metashape_xml(folder, flight, crs="EPSG:2180", model="frame"):
    chunk = metashape_chunk(placed(flight, TO_ECEF.transform), CRS(crs).to_wkt("WKT1_GDAL"), model)
    (folder / "cameras.xml").write_text(f"<document>{chunk}</document>")


def metashape_in_degrees(folder, flight):
    metashape_xml(folder, flight, "EPSG:4326")


def metashape_psx(folder, flight):
    photos = "".join(
        f'<camera camera_id="{n}"><photo path="C:\\job\\{c.photo}"/></camera>' for n, c in enumerate(flight)
    )
    documents = {
        "project.zip": '<document><chunks active_id="1"><chunk id="0" path="x"/><chunk id="1" path="1/chunk.zip"/>'
        "</chunks></document>",
        "1/chunk.zip": metashape_chunk(flight, 'LOCAL_CS["Local",LOCAL_DATUM["Local Datum",0],UNIT["metre",1]]'),
        "1/0/frame.zip": f"<frame><cameras>{photos}</cameras></frame>",
    }
    (folder / "a job.files/1/0").mkdir(parents=True)
    (folder / "a job.psx").write_text('<document path="{projectname}.files/project.zip"/>')
    for name, text in documents.items():
        with zipfile.ZipFile(folder / "a job.files" / name, "w") as archive:
            archive.writestr("doc.xml", text)


def reconstruction(folder, flight, place, model="brown"):
    lens = flight[0].lens
    focal, centre = np.divide(lens.focal, max(lens.size)), (lens.centre - np.divide(lens.size, 2)) / max(lens.size)
    names = ("width", "height", "focal_x", "focal_y", "c_x", "c_y", "k1", "k2", "k3", "p1", "p2", "projection_type")
    camera = dict(zip(names, (*lens.size, *focal, *centre, *lens.radial, *lens.tangential, model), strict=True))
    shots = {
        c.photo: {
            "camera": "c",
            "rotation": Rotation.from_matrix(c.rotation).as_rotvec().tolist(),
            "translation": (-c.rotation @ c.position).tolist(),
        }
        for c in flight
    }
    reference = dict(zip(("longitude", "latitude", "altitude"), place, strict=True))
    (folder / "opensfm/undistorted").mkdir(parents=True)
    (folder / "opensfm/undistorted/reconstruction.json").write_text("[]")
    content = [{"cameras": {"c": camera}, "shots": shots, "reference_lla": reference}]
    (folder / "opensfm/reconstruction.json").write_text(json.dumps(content))


def opensfm(folder, flight, model="brown"):
    reconstruction(folder, *east_north_up(flight), model)


def older_odm(folder, flight):
    to_utm = Transformer.from_crs(POLAND, 32634, always_xy=True)
    local = east_north_up(flight)[0]
    opensfm(folder, flight)
    ours, theirs = (np.array([c.position for c in cameras]) for cameras in (local, placed(flight, to_utm.transform)))
    matrix = np.linalg.lstsq(*(np.column_stack([points, np.ones(len(flight))]) for points in (ours, theirs)))[0].T
    np.savetxt(folder / "opensfm/geocoords_transformation.txt", matrix)


def newer_odm(folder, flight):
    in_utm(folder, placed(flight, TO_UTM.transform))


ALIGN = np.vstack(
    [np.column_stack([1.001 * Rotation.from_rotvec([0.002, 0, 0.02]).as_matrix(), (3, -2, 1)]), [0, 0, 0, 1]]
)
TO_UTM = Transformer.from_crs(POLAND, 32634, always_xy=True)


def before_alignment(folder, flight):
    """In UTM, where ODM had them before `--align` moved the cloud to its place."""
    flight, matrix = placed(flight, TO_UTM.transform), ALIGN.copy()
    matrix[:3, 3] += flight[0].position - matrix[:3, :3] @ flight[0].position
    (folder / "odm_georeferencing").mkdir()
    (folder / "odm_georeferencing/alignment_matrix.json").write_text(json.dumps(matrix.tolist()))
    return placed(flight, lambda *xyz: np.linalg.solve(matrix[:3, :3], np.array(xyz) - matrix[:3, 3:])), matrix


def in_utm(folder, flight):
    offset = flight[0].position.round() * (1, 1, 0)
    place = Transformer.from_crs(32634, 4326, always_xy=True).transform(*offset)
    reconstruction(folder, [replace(camera, position=camera.position - offset) for camera in flight], place)


def aligned_odm(folder, flight):
    in_utm(folder, before_alignment(folder, flight)[0])


def split_odm(folder, flight):
    newer_odm(folder / "submodels/submodel_0000", flight[:11])
    newer_odm(folder / "submodels/submodel_0001", flight[7:])
    (folder / "odm_report").mkdir()
    (folder / "odm_report/shots.geojson").write_text("{}")


def webodm_download(folder, flight, align=False):
    flight, matrix = before_alignment(folder, flight) if align else (placed(flight, TO_UTM.transform), np.eye(4))
    reconstruction(folder, flight, (0, 0, 0))
    (part,) = json.loads((folder / "opensfm/reconstruction.json").read_text())
    shutil.rmtree(folder / "opensfm")
    lens, features = part["cameras"]["c"], []
    for camera in flight:
        position = matrix[:3] @ [*camera.position, 1]
        shot = {"filename": camera.photo, "camera": "v2 c", "focal": lens["focal_x"], "translation": list(position)}
        shot |= {"rotation": list(part["shots"][camera.photo]["rotation"] @ matrix[:3, :3] / (1.001 if align else 1))}
        place = Transformer.from_crs(32634, 4326, always_xy=True).transform(*position)
        features.append(
            {
                "properties": shot | {side: lens[side] for side in ("width", "height")},
                "geometry": {"coordinates": place},
            }
        )
    (folder / "cameras.json").write_text(json.dumps(part["cameras"]))
    (folder / "odm_report").mkdir()
    (folder / "odm_report/shots.geojson").write_text(json.dumps({"features": features}))


def aligned_webodm_download(folder, flight):
    webodm_download(folder, flight, align=True)


def opk(rotation):
    """Omega, phi and kappa by the textbook's formulas."""
    return np.degrees(
        [
            np.arctan2(-rotation[2, 1], rotation[2, 2]),
            np.arcsin(rotation[2, 0]),
            np.arctan2(-rotation[1, 0], rotation[0, 0]),
        ]
    ).tolist()


def opf(folder, flight, model="perspective"):
    lens, shift = flight[0].lens, -flight[0].position
    internals = {"type": model, "focal_length_px": lens.focal[0], "principal_point_px": lens.centre}
    internals |= {"radial_distortion": lens.radial, "tangential_distortion": lens.tangential}
    poses = [
        {
            "id": n,
            "sensor_id": 5,
            "position": list(c.position + shift),
            "orientation_deg": opk(c.rotation * [[1], [-1], [-1]]),
        }
        for n, c in enumerate(flight)
    ]
    files = {
        "calibrated-cameras": {"sensors": [{"id": 5, "internals": internals}], "cameras": poses},
        "input-cameras": {"sensors": [{"id": 5, "image_size_px": lens.size}]},
        "camera-list": {"cameras": [{"id": n, "uri": f"file:///c:/my%20job/{c.photo}"} for n, c in enumerate(flight)]},
        "scene-reference-frame": {
            "crs": {"definition": "EPSG:2180"},
            "base_to_canonical": {"scale": [1, 1, 1], "shift": list(shift), "swap_xy": True},
        },
    }
    items = []
    for kind, content in files.items():
        (folder / f"{kind}.json").write_text(json.dumps(content))
        resources = [{"uri": f"{kind}.json", "format": f"application/opf-{kind}+json"}]
        items.append({"id": kind, "type": kind.replace("calibrated-cameras", "calibration"), "resources": resources})
    (folder / "project.opf").write_text(json.dumps({"items": items}))


def opf_with_heights_in_feet(folder, flight):
    opf(folder, flight)
    scene = json.loads((file := folder / "scene-reference-frame.json").read_text())
    scene["crs"]["definition"] = "EPSG:2180+6360"
    scene["base_to_canonical"]["scale"][2] = 1200 / 3937
    file.write_text(json.dumps(scene))


def opf_with_no_frame(folder, flight):
    opf(folder, flight)
    project, poses = (json.loads((folder / name).read_text()) for name in ("project.opf", "calibrated-cameras.json"))
    project["items"][-1]["resources"] = []
    for pose, camera in zip(poses["cameras"], flight, strict=True):
        pose["position"] = list(camera.position)
    (folder / "project.opf").write_text(json.dumps(project))
    (folder / "calibrated-cameras.json").write_text(json.dumps(poses))


def edited_metashape(folder, flight, *changes):
    metashape_xml(folder, flight)
    text = (folder / "cameras.xml").read_text()
    for pattern, new in changes:
        text, count = re.subn(pattern, new, text, count=1)
        assert count
    (folder / "cameras.xml").write_text(text)


def photoscan(folder, flight):
    (fx, fy), (cx, cy) = flight[0].lens.focal, flight[0].lens.centre
    edited_metashape(
        folder, flight, (r"<f>[^<]*</f><b1>.*</b1>", tags(fx=fx, fy=fy)), ("<cx>.*</cy>", tags(cx=cx, cy=cy))
    )


def metashape_with_other_cameras(folder, flight):
    pose = tags(transform=words(np.eye(4)))
    others = f'<camera id="k" type="keyframe">{pose}</camera><camera id="s" sensor_id="7" label="scan">{pose}</camera>'
    scanner = '<sensor id="7" type="spherical"/></sensors>'
    edited_metashape(folder, flight, ("</cameras>", f"{others}</cameras>"), ("</sensors>", scanner))


def contextcapture_in_degrees(folder, flight):
    pairs = zip(placed(flight, TO_ECEF.transform), flight, strict=True)
    contextcapture(folder, [replace(a, position=TO_GLOBE.transform(*b.position)) for a, b in pairs], "EPSG:4326")


def contextcapture(folder, flight, srs="EPSG:2180", angles=False, model="Perspective"):
    lens, photos = flight[0].lens, tags(Photo=tags(ImagePath="no pose.jpg", Component=0))
    for camera in flight:
        matrix = tags(**{f"M_{i}{j}": camera.rotation[i, j] for i in range(3) for j in range(3)})
        omega, phi, kappa = opk(camera.rotation * [[1], [-1], [-1]])
        rotation = tags(Omega=omega, Phi=phi, Kappa=kappa) if angles else matrix
        pose = tags(Rotation=rotation, Center=tags(**dict(zip("xyz", camera.position, strict=True))))
        photos += tags(Photo=tags(ImagePath=f"//host/job/{camera.photo}", Component=1, Pose=pose))
    group = tags(
        ImageDimensions=tags(Width=lens.size[0], Height=lens.size[1]),
        CameraModelType=model,
        CameraOrientation="XRightYUp" if angles else "XRightYDown",
        FocalLength=lens.focal[0] * 13.2 / lens.size[0],
        SensorSize=13.2,
        PrincipalPoint=tags(x=lens.centre[0] - 0.5, y=lens.centre[1] - 0.5),
        Distortion=tags(**dict(zip(("K1", "K2", "K3", "P2", "P1"), (*lens.radial, *lens.tangential), strict=True))),
    )
    block = tags(SRSId=1, Photogroups=tags(Photogroup=group + photos))
    systems = tags(SRS=tags(Id=1, Definition=srs))
    (folder / "block.xml").write_text(tags(BlocksExchange=tags(SpatialReferenceSystems=systems, Block=block)))


def contextcapture_local_angles(folder, flight):
    flight, (longitude, latitude, _) = east_north_up(flight)
    contextcapture(folder, flight, f"ENU:{latitude},{longitude}", angles=True)


@pytest.mark.parametrize(
    "write",
    [
        *(metashape_xml, metashape_in_degrees, metashape_psx, opensfm, older_odm, newer_odm, opf),
        *(contextcapture, contextcapture_local_angles, contextcapture_in_degrees),
        *(aligned_odm, split_odm, webodm_download, aligned_webodm_download),
        *(opf_with_heights_in_feet, opf_with_no_frame, photoscan, metashape_with_other_cameras),
    ],
)
def test_every_tool_gives_the_same_labels(flight, same_labels, tmp_path, write):
    (tmp_path / "project").mkdir()
    write(tmp_path / "project", flight)
    same_labels(cameras=tmp_path / "project", least=0.99)


@pytest.mark.parametrize("write", [metashape_xml, opensfm, opf, contextcapture])
def test_an_unsupported_lens_is_refused_by_name(flight, tmp_path, write):
    write(tmp_path, flight, model="fisheye")
    with pytest.raises(UserError, match="lens model fisheye"):
        read_project(tmp_path)


@pytest.mark.parametrize("write", [metashape_xml, opensfm, opf, contextcapture])
@pytest.mark.parametrize("damage", [lambda text: text[:-99], lambda text: text.replace("ation", "asion")])
def test_a_damaged_project_is_refused_with_its_name(flight, tmp_path, write, damage):
    write(tmp_path, flight)
    file = max((path for path in tmp_path.rglob("*") if path.is_file()), key=lambda path: path.stat().st_size)
    file.write_text(damage(file.read_text()))
    with pytest.raises(UserError, match=r"\.(xml|json|opf) cannot be read|no calibrated photos"):
        read_project(tmp_path)


def test_metashape_with_a_cloud_that_names_no_crs(flight, survey, same_labels, tmp_path):
    metashape_xml(tmp_path, flight)
    cloud = laspy.read(survey / "cloud.laz")
    cloud.header.vlrs.clear()
    cloud.write(tmp_path / "bare.las")
    same_labels(cameras=tmp_path / "cameras.xml", cloud=tmp_path / "bare.las")


def test_metashapes_geoid_heights_need_a_grid_or_an_offset(flight, refused, survey_settings, same_labels, tmp_path):
    metashape_xml(tmp_path, [replace(c, position=np.add(c.position, (0, 0, 38))) for c in flight], "EPSG:2180+9651")
    message = refused("labels", *survey_settings(cameras=tmp_path, cloud_crs="EPSG:2180+9651"))
    assert "ellipsoid" in message
    assert float(re.search(r"about (\S+) m", message)[1]) == pytest.approx(-38, abs=0.7)
    same_labels(cameras=tmp_path / "cameras.xml", cloud_crs="EPSG:2180+9651", height_offset=-38)


def test_locate_does_not_write_ellipsoidal_heights_under_a_geoid_crs(flight, labelled, refused, tmp_path):
    metashape_xml(tmp_path, flight, "EPSG:2180+9651")
    assert "ellipsoid" in refused("locate", f"detections={labelled / 'annotations.json'}", f"cameras={tmp_path}")


@pytest.mark.parametrize("angle", [0, 0.01])
def test_a_rigs_other_camera_is_posed_or_named(flight, tmp_path, angle):
    turn = tags(rotation=words(Rotation.from_rotvec([0, angle, 0]).as_matrix()))
    sensor = r'<sensor id="4"(.*?)</sensor>', rf'\g<0><sensor id="5" master_id="4"\1{turn}</sensor>'
    edited_metashape(
        tmp_path, flight, sensor, ("</group>", '<camera id="x" sensor_id="5" master_id="2" label="NIR"/></group>')
    )
    project = read_project(tmp_path)
    assert len(project.cameras) == len(flight) + (not angle)
    if angle:
        assert "NIR" in project.notes[0]
    else:
        np.testing.assert_array_equal(project.cameras[-1].position, project.cameras[2].position)


def test_fourier_corrections_follow_a_turned_and_scaled_photo(flight, tmp_path):
    lens, terms = flight[0].lens, np.zeros(96)
    terms[[4, 11, 62]] = 2, 1, 3
    extent = tags(min="0 0", max=words(lens.size))
    corrections = f'<corrections type="fourier">{tags(coeffs=words(terms), extent=extent)}</corrections>'
    edited_metashape(tmp_path, flight, ("</cy>", f"</cy>{corrections}"))
    waved, rays = read_project(tmp_path).cameras[0].lens, np.random.default_rng(0).uniform(-0.4, 0.4, (20, 2))
    x, y = 2 * np.pi * (lens.distort(rays) / lens.size).T
    moves = np.column_stack([-2 * np.cos(x) + 3 * np.cos(3 * x - y), np.sin(x + y)])
    np.testing.assert_allclose(pixels := waved.distort(rays), lens.distort(rays) + moves, atol=1e-6)
    turn = np.array([[0, -1], [1, 0]])
    other = waved.turned(turn).resized((2 * lens.size[1], 2 * lens.size[0]))
    expected = 2 * (pixels - np.divide(lens.size, 2)) @ turn.T + lens.size[::-1]
    np.testing.assert_allclose(other.distort(rays @ turn.T), expected, atol=1e-6)


@pytest.mark.parametrize("name", ["copies", "undistorted_images"])
def test_undistorted_copies_are_not_taken_for_the_originals(flight, survey, survey_settings, refused, tmp_path, name):
    (folder := tmp_path / name).mkdir()
    lens = flight[0].lens
    grid = np.mgrid[: lens.size[1], : lens.size[0]][::-1].reshape(2, -1).T + 0.5
    spots = (lens.distort((grid - lens.centre) / lens.focal) - 0.5).reshape(*lens.size[::-1], 2).astype(np.float32)
    for photo in (survey / "images").iterdir():
        cv2.imwrite(folder / photo.name, cv2.remap(cv2.imread(photo), spots, None, cv2.INTER_LINEAR))
    assert "undistorted copies, but" in refused("labels", *survey_settings(images=folder))


def test_a_model_with_z_down_is_refused(flight, survey_settings, refused, tmp_path):
    reconstruction(tmp_path, placed(flight, lambda x, y, z: (x, -y, -z)), (0, 0, 0))
    assert "z points down" in refused("labels", *survey_settings(cameras=tmp_path))
