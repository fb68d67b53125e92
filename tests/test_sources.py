"""UAVDT, YOLO and joint sets, users' hierarchies, and the download."""

import io
import shutil
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from penet.core.boxes import Boxes
from penet.core.errors import UserError
from penet.core.images import read_image
from penet.core.labelled import LabelledImage
from penet.data_modules import CocoDataModule, JointDataModule, UAVDTDataModule, VisDroneDataModule, YoloDataModule
from penet.datasets import download
from penet.datasets.uavdt import Uavdt
from penet.datasets.visdrone import VisDrone
from penet.detection.recipe import Recipe
from penet.evaluation import coco
from penet.formats import uavdt, yolo


def test_uavdt_is_split_by_sequence_and_strided_for_training(sequences):
    source = Uavdt(root=sequences, stride=2)
    groups = {split: {image.group for image in source.load(split).images} for split in ("train", "val", "test")}
    assert groups == {"train": {"M0101", "M0202"}, "val": {"M0201"}, "test": {"M0203"}}
    first = source.load("train").images[0]
    assert (first.name, first.size, first.ignored.xyxy.tolist()) == ("M0101/img000001.jpg", (390, 250), [[0, 0, 30, 8]])
    assert {uavdt.frame_of(image.name) for image in source.load_for_training("train").images} == {1, 3}
    for image in source.load("all").images:
        for x1, y1, x2, y2 in image.boxes.xyxy.astype(int):
            assert read_image(image.path)[y1:y2, x1:x2, 0].mean() > 200


def test_uavdt_follows_its_attribute_folders_and_says_what_it_lacks(sequences, tmp_path):
    root = shutil.copytree(sequences, tmp_path / "set")
    (root / "M_attr/test").mkdir(parents=True)
    (root / "M_attr/test/M0101 _attr.txt").touch()
    assert {i.group for i in Uavdt(root=root).load("test").images} == {"M0101", "M0203"}
    shutil.rmtree(root / "UAV-benchmark-M")
    with pytest.raises(UserError, match=r"lacks the frames.*sites\.google\.com"):
        _ = UAVDTDataModule("fpen", root=root, stride=1).train_set


@given(st.lists(st.tuples(*[st.integers(0, 300)] * 2, *[st.integers(1, 90)] * 2, st.integers(0, 2)), max_size=6))
def test_yolo_rows_come_back(tmp_path_factory, rows):
    table = np.reshape(rows, (-1, 5))
    boxes = Boxes(np.hstack([table[:, :2], table[:, :2] + table[:, 2:4]]).astype(float), table[:, 4].astype(int))
    path = tmp_path_factory.getbasetemp() / "yolo.txt"
    path.write_text(yolo.to_text(LabelledImage(1, "a", path, (400, 390), boxes)).replace("\n", " \r\n\n"))
    read = yolo.read_labels(path, (400, 390), 3)
    np.testing.assert_allclose(read.xyxy, boxes.xyxy, atol=0.01)
    assert read.labels.tolist() == boxes.labels.tolist()


def test_the_yolo_export_of_a_survey_trains_as_its_coco_set_does(labelled):
    ours, theirs = YoloDataModule("fpen", root=labelled / "yolo"), CocoDataModule("fpen", root=labelled)
    boxes = {image.path.stem: image.boxes for image in theirs.val_set.images}
    assert ours.val_set.taxonomy.names == theirs.val_set.taxonomy.names
    for image in ours.val_set.images:
        np.testing.assert_allclose(image.boxes.xyxy, boxes[image.path.stem].xyxy, atol=0.02)


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("data.yaml", "path: /elsewhere\ntrain: ../a/images\nval: a/images\nnames: {0: x, 1: y}"),
        ("set.yml", "train: list.txt\nnames: [x, y]"),
        ("classes.txt", "x\r\ny\r\n"),
    ],
)
def test_yolo_layouts_with_polygons_and_rotated_photos(tmp_path, file, text):
    for folder in ("images", "labels"):
        (tmp_path / "a" / folder).mkdir(parents=True)
    (exif := Image.Exif())[274] = 6
    for number in range(5):
        Image.new("RGB", (80, 40)).save(tmp_path / f"a/images/{number}.JPG", exif=exif)
        (tmp_path / f"a/labels/{number}.txt").write_text("1 0.25 0.25 0.5 0.25 0.5 0.75\n")
    (tmp_path / "list.txt").write_text("".join(f"./a/images/{number}.JPG\n" for number in range(5)))
    (tmp_path / file).write_text(text)
    data = YoloDataModule("fpen", root=tmp_path)
    (image,) = data.val_set.images
    assert (len(data.train_set.images), image.size, image.boxes.xyxy.tolist()) == (4, (40, 80), [[10, 20, 20, 60]])


def test_a_set_teaches_nothing_about_classes_that_it_does_not_label(squares, sequences):
    recipe = Recipe.preset("fast", hierarchy=True, crop=512, zoom=1)
    data = JointDataModule("fpen", recipe, sets=f"visdrone:{squares},uavdt:{sequences}")
    crops, rng, maps = data.crops((0,)), np.random.default_rng(0), data.spec.map_names
    frame = next(image for image in data.train_set.images if image.group == "M0202")
    _, heat, counted, *_ = crops.sample(crops.prepare(frame, read_image(frame.path), rng), rng)
    assert {maps[index] for index in np.flatnonzero(counted.any((0, 1)))} == {"car", "truck", "bus", "parent vehicles"}
    assert {maps[index] for index in np.flatnonzero((heat == 1).any((0, 1)))} == {"car", "parent vehicles"}
    assert counted[..., maps.index("parent vehicles")].mean() < 0.1 < counted[..., maps.index("car")].mean()
    person = Boxes(np.array([[0.0, 0, 9, 9]]), np.array([maps.index("pedestrian")]), np.ones(1))
    assert len(coco.counted(frame, person)[1]) == 0


def test_a_users_hierarchy_replaces_the_sets_own(squares, penet, tiny, tmp_path):
    (file := tmp_path / "parents.yaml").write_text("Movers: [Car, pedestrian]\nvan: [truck, bus]\n")
    taxonomy = VisDroneDataModule("fpen", parents=file, root=squares).train_set.taxonomy
    assert {n: p for n, p in zip(taxonomy.names, taxonomy.parents, strict=True) if p} == {
        **{"pedestrian": "Movers", "car": "Movers", "van": "van", "truck": "van", "bus": "van"}
    }
    assert not taxonomy.scored[taxonomy.names.index("van")]
    words = f"data.root={squares}", *tiny, f"parents={file}", "steps=1", "devices=1", "logger.mode=disabled"
    assert "hierarchy: true" in (penet("train", "fpen", *words, out=tmp_path / "run") / "config.yaml").read_text()
    file.write_text("movers: [cars]\n")
    with pytest.raises(UserError, match="lists cars, but the classes are"):
        _ = VisDroneDataModule("fpen", parents=file, root=squares).train_set


@pytest.fixture
def server(squares):
    """Serves the val squares as an archive. It hangs up part-way while `cuts` lasts."""
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for path in (squares / "VisDrone2019-DET-val").rglob("*.*"):
            archive.write(path, path.relative_to(squares))

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            site.starts.append(start := int(self.headers["Range"][6:-1]))
            self.send_response(206 if self.path.endswith("VisDrone2019-DET-val.zip") else 404)
            self.send_header("Content-Length", str(len(site.content) - start))
            self.end_headers()
            site.cuts -= 1
            self.wfile.write(site.content[start : start + 33_000 if site.cuts >= 0 else None])

        def log_message(self, *_):
            pass

    site = HTTPServer(("127.0.0.1", 0), Handler)
    site.content, site.starts, site.cuts = content.getvalue(), [], 0
    site.source = VisDrone(url=f"http://127.0.0.1:{site.server_port}")
    threading.Thread(target=site.serve_forever, args=(0.02,), daemon=True).start()
    yield site
    site.shutdown()


def test_the_download_resumes_shows_its_licence_and_happens_once(server, capsys):
    server.cuts = download.TRIES
    with pytest.raises(UserError, match="again to resume"):
        server.source.load("val")
    assert [len(server.source.load("val").images) for _ in range(2)] == [5, 5]
    assert server.starts == [0, 32768, 65536, 98304]
    assert "CC BY-NC-SA" in capsys.readouterr().out


def test_an_archive_that_is_absent_damaged_or_huge_is_refused(server, monkeypatch):
    with pytest.raises(UserError, match="404"):
        server.source.load("train")
    monkeypatch.setattr(download, "LARGEST", 1000)
    with pytest.raises(UserError, match="unpacks to more"):
        server.source.load("val")
    server.content = b"<html>"
    with pytest.raises(UserError, match="not a sound archive"):
        server.source.load("val")
