import csv
import os
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np
import pyogrio.raw
import pytest
import rasterio
import shapely
from PIL import Image

from penet import Boxes, Detector, UserError
from penet.cli import main
from penet.core.boxes import areas, iou
from penet.core.images import read_image
from penet.datasets import LabelSet
from penet.datasets.visdrone import VisDrone
from penet.formats import coco, visdrone, yolo
from penet.inference import bundle, openvino_runtime
from penet.inference.sources import mosaic


@pytest.fixture(scope="module")
def files(trained):
    return [f"{name}={trained[name] / 'best.ckpt'}" for name in ("fpen", "cpen")]


@pytest.fixture(scope="module")
def detector(trained):
    return Detector.load(trained["fpen"] / "best.ckpt")


@pytest.fixture(scope="module")
def photos(squares):
    return VisDrone(root=squares).load("val").images


def assert_same(found, expected, least=0.6):
    overlaps = iou(found[:, None], expected)
    assert len(found) == len(expected)
    assert (overlaps.max(0) > least).all()


def sure(boxes, threshold):
    return boxes.xyxy[boxes.scores >= threshold]


def test_paths_and_arrays_of_any_depth_give_the_same_boxes(detector, photos, tmp_path):
    image = photos[0]
    pixels, boxes = read_image(image.path), detector(str(image.path))
    assert_same(sure(boxes, 0.7 * detector.threshold), image.boxes.xyxy)
    assert {detector.names[label] for label in boxes.labels[:4]} <= {"car", "pedestrian"}
    rgba, deep = np.dstack([pixels, np.full(pixels.shape[:2], 255, np.uint8)]), pixels.astype(np.uint16) * 257
    Image.fromarray(rgba).save(tmp_path / "rgba.png")
    cv2.imwrite(str(tmp_path / "deep.png"), deep[..., ::-1])
    for found in detector.map([pixels, rgba, deep, pixels / 255, tmp_path / "rgba.png", tmp_path / "deep.png"]):
        np.testing.assert_allclose(found.xyxy, boxes.xyxy, atol=0.01)
    Image.fromarray(deep[..., 0]).save(tmp_path / "grey.png")
    np.testing.assert_allclose(detector(tmp_path / "grey.png").xyxy, detector(pixels[..., 0]).xyxy)
    with pytest.raises(UserError, match="shape"):
        detector(pixels.transpose(2, 0, 1))


@pytest.mark.parametrize(("tag", "quarters"), [(6, 1), (3, 2), (8, 3)])
def test_a_rotated_photo_is_seen_upright_and_boxed_as_stored(detector, photos, tmp_path, tag, quarters):
    pixels = read_image(photos[0].path)
    (exif := Image.Exif())[274] = tag
    Image.fromarray(stored := np.rot90(pixels, quarters)).save(tmp_path / "a.png", exif=exif)
    boxes = detector(tmp_path / "a.png")
    np.testing.assert_allclose(boxes.scores, detector(pixels).scores)
    for x1, y1, x2, y2 in boxes.xyxy[:4].round().astype(int):
        assert stored[y1:y2, x1:x2].max(-1).mean() > 190


def test_every_runtime_agrees_with_cpen_in_use(trained, photos):
    pixels = np.tile(read_image(photos[1].path), (3, 2, 1))

    def boxes(**settings):
        detector = Detector.load(*(trained[name] / "best.ckpt" for name in ("fpen", "cpen")), **settings)
        assert 0 < areas(detector.chips(pixels).xyxy).sum() < pixels[..., 0].size / 2
        return detector(pixels).xyxy[:24]

    exact = boxes(runtime="torch", precision="full")
    assert_same(boxes(runtime="openvino", precision="full"), exact, 0.999)
    assert_same(boxes(runtime="openvino", precision="half"), exact, 0.85)
    assert_same(boxes(runtime="openvino"), exact, 0.8)


@pytest.mark.parametrize(
    ("settings", "zoom"), [({}, 1), ({"closer": 2}, 2), ({"preset": "fast"}, 0.7), ({"preset": "accurate"}, 1.3)]
)
def test_closer_and_the_fast_preset_set_what_fpen_sees(trained, photos, settings, zoom):
    detector = Detector.load(*(trained[name] / "best.ckpt" for name in ("fpen", "cpen")), **settings)
    widths, graph = [], detector.fpen.graph
    detector.fpen = replace(
        detector.fpen, graph=lambda images, least: widths.append(images.shape[2]) or graph(images, least)
    )
    detector(photos[0].path)
    assert max(widths) == pytest.approx(390 * zoom, abs=16)
    assert detector.config.chip_score == pytest.approx(0.33 if settings.get("preset") == "fast" else 0.3)


@pytest.mark.parametrize("runtime", ["openvino", "torch"])
def test_the_accurate_preset_gives_each_object_once(trained, photos, runtime):
    files = (trained[name] / "best.ckpt" for name in ("fpen", "cpen"))
    detector = Detector.load(*files, preset="accurate", chip_score=0.3, runtime=runtime)
    for image, boxes in zip(photos, detector.map(image.path for image in photos), strict=True):
        assert_same(sure(boxes, 0.7 * detector.threshold), image.boxes.xyxy, 0.7)


def test_closer_reaches_both_networks(trained, photos):
    pixels = np.tile(read_image(photos[1].path), (3, 2, 1))
    enlarged = pixels.repeat(4, 0).repeat(4, 1)
    files = [trained[name] / "best.ckpt" for name in ("fpen", "cpen")]
    plain, further = Detector.load(*files), Detector.load(*files, closer=0.25)
    np.testing.assert_allclose(further.chips(enlarged).xyxy, 4 * plain.chips(pixels).xyxy)
    np.testing.assert_allclose(further(enlarged).xyxy, 4 * plain(pixels).xyxy)


def test_closer_finds_objects_that_are_smaller_than_in_training(trained, photos):
    small = cv2.resize(read_image(photos[0].path), None, fx=0.25, fy=0.25, interpolation=cv2.INTER_AREA)
    plain, closer = (Detector.load(trained["fpen"] / "best.ckpt", closer=factor)(small) for factor in (1, 4))
    assert_same(4 * closer.xyxy[:4], photos[0].boxes.xyxy)
    assert closer.scores[:4].sum() > 1.5 * plain.scores[:4].sum()


def test_a_cpen_that_has_learnt_little_costs_no_objects(penet, trained, squares, tiny, detector, photos, tmp_path):
    words = f"data.root={squares}", *tiny, "steps=1", "devices=1", "logger.mode=disabled"
    guided = Detector.load(trained["fpen"] / "best.ckpt", penet("train", "cpen", *words, out=tmp_path) / "best.ckpt")
    large = np.tile(read_image(photos[0].path), (3, 2, 1))
    np.testing.assert_array_equal(guided(large).xyxy, detector(large).xyxy)
    assert guided.chips(large).xyxy.tolist() == [[0, 0, *large.shape[1::-1]]]
    assert Detector.load(*(trained[name] / "best.ckpt" for name in ("fpen", "cpen"))).config.chip_score == 0.3


def test_a_read_only_array_may_follow_a_smaller_one(detector, photos):
    pixels = np.pad(read_image(photos[0].path), ((0, 6), (0, 10), (0, 0)))  # so that no padded copy is made
    expected = detector(pixels.copy())
    pixels.flags.writeable = False
    np.testing.assert_array_equal(detector(pixels).xyxy, expected.xyxy)


def test_int8_stays_near_floating_point(trained, photos):
    from penet.inference.export import input_ranges, to_model
    from penet.models.checkpoint import load_network, torch

    network, images = (
        load_network(trained["fpen"] / "best.ckpt", "fpen")[0],
        read_image(photos[0].path)[None, :240, :384],
    )
    model = to_model(network, input_ranges(network, torch.tensor(images)))
    full, small = (
        openvino_runtime.on_openvino(model, kind).find(images.copy(), 0.05)[0][:4] for kind in ("full", "int8")
    )
    assert len(model.int8) < len(model.onnx)
    assert_same(small.xyxy, full.xyxy, 0.85)


@pytest.mark.parametrize(
    ("images", "losses", "expected"),
    [
        (600, [0.05], (0.05, 60)),
        (600, [2.0], (2.0, 60)),
        (600, [0.4, 0.1], (0.1, 150)),
        (600, [0.25, 0.5], (0.5, 150)),
        (20, [0.4], (0.4, 20)),
    ],
)
def test_a_close_int8_check_is_settled_on_more_images(monkeypatch, photos, images, losses, expected):
    from penet.inference import calibration

    crowded = replace(photos[0], boxes=Boxes.concatenate([photos[0].boxes] * 10))
    val, left = SimpleNamespace(taxonomy=None, images=(crowded,) * images), iter(losses)
    model = SimpleNamespace(spec=SimpleNamespace(zoom=1, network="fpen"))
    monkeypatch.setattr(calibration, "_score", lambda _, precision, __: -next(left) if precision == "int8" else 0)
    assert calibration._int8_loss(model, val) == expected
    assert not list(left)


@pytest.mark.parametrize(("copies", "checked"), [(1, False), (20, True)])
def test_int8_is_adopted_only_on_enough_objects(trained, photos, capsys, tmp_path, copies, checked):
    from penet.inference.calibration import calibrate
    from penet.models.checkpoint import read

    path = Path(shutil.copy(trained["fpen"] / "best.ckpt", tmp_path))
    val, train = (LabelSet(visdrone.TAXONOMY, images) for images in (photos[:1], photos * copies))
    calibrate(path, "fpen", read_image(photos[0].path)[None, :128, :128].copy(), val, train)
    assert ("on 51 images" if checked else "under 200 objects") in capsys.readouterr().out
    assert checked or "ranges" not in read(path)["penet"]


def test_rare_outliers_do_not_set_an_int8_range():
    import torch

    from penet.inference.export import input_ranges

    layer, plain = torch.nn.Conv2d(8, 8, 1), torch.rand(4, 8, 128, 128, generator=torch.Generator().manual_seed(0))
    spiked = plain.clone()
    spiked[0, 0, 0] = 100
    np.testing.assert_allclose(input_ranges(layer, plain), [[0, 1]], atol=0.01)
    np.testing.assert_allclose(input_ranges(layer, spiked), [[0, 4]], atol=0.01)


@pytest.mark.parametrize(("channels", "kernel"), [(3, 7), (16, 1), (16, 3)])
def test_paired_weights_do_not_overflow_at_the_brightest_input(channels, kernel):
    from onnx import TensorProto, helper, numpy_helper

    from penet.inference.quantization import quantized

    weights = np.random.default_rng(0).uniform(0.8, 1, (16, channels, kernel, kernel)).astype(np.float32)
    weights[::2] *= -1
    tensors = {"weights": weights, "head": np.eye(16, dtype=np.float32)[..., None, None]}
    steps = (
        ("Abs", ["images"], ["bright"]),
        ("Conv", ["bright", "weights"], ["sums"]),
        ("Conv", ["sums", "head"], ["out"]),
    )
    graph = helper.make_graph(
        [helper.make_node(*step) for step in steps],
        "two layers",
        [helper.make_tensor_value_info("images", TensorProto.FLOAT, [1, channels, 16, 16])],
        [helper.make_tensor_value_info("out", TensorProto.FLOAT, None)],
        [numpy_helper.from_array(value, name) for name, value in tensors.items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]).SerializeToString()
    core, small = openvino_runtime._core(), quantized(model, [[0, 1], [0, 1]], paired=True)
    run = core.compile_model(core.read_model(small), "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    sums = run(np.ones((1, channels, 16, 16), np.float32))[0][0, :, 0, 0]
    np.testing.assert_allclose(sums, weights.sum((1, 2, 3)), rtol=0.01)


def test_a_bundle_predicts_the_same_without_torch_or_telemetry(penet, files, photos, load, tmp_path):
    file = penet("export", *files, out=tmp_path / "bundle") / "detector.penet"
    assert set(bundle.read(file)) == {"fpen", "cpen"}
    words = ["predict", f"source={photos[0].path.parent}", "chip_score=0.3"]
    script = f"import sys, penet.cli as c; assert not c.main({[*words, f'fpen={file}', 'out=out']}); "
    script += "assert 'torch' not in sys.modules and not sys.modules['openvino_telemetry']"
    (home := tmp_path / "home").mkdir()
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True, env=os.environ | {"HOME": str(home)})
    direct = penet(*words, *files, "runtime=openvino", out=tmp_path / "direct")
    assert load(tmp_path / "out/detections.json")["annotations"] == load(direct / "detections.json")["annotations"]
    assert not list(home.iterdir())


def test_files_for_people_hold_the_sure_boxes_and_names_stay_text(penet, files, photos, tmp_path):
    (source := tmp_path / "zdjęcia [1], a=b/sub").mkdir(parents=True)
    for name in ("=1+1.JPG", "sub/a.jpg", "._a.jpg", "Thumbs.db"):
        shutil.copy(photos[0].path, source.parent / name)
    out = penet("predict", f"source={source.parent}/**/*.*", *files, "formats=yolo,csv,pictures", out=tmp_path / "out")
    found = coco.read(out / "detections.json")
    assert [image.name for image in found.images] == ["=1+1.JPG", "sub/a.jpg"]
    expected = sure(found.images[1].boxes, found.threshold)
    rows = list(csv.DictReader((out / "detections.csv").read_text().splitlines()))
    assert [row["image"] for row in rows] == ["'=1+1.JPG"] * len(expected) + ["sub/a.jpg"] * len(expected) != []
    text = out / "yolo/labels/sub/a.txt"
    text.write_text("".join(line.rpartition(" ")[0] + "\n" for line in text.read_text().splitlines()))
    assert_same(yolo.read_labels(text, (390, 250), 11).xyxy, expected, 0.99)
    assert Image.open(out / "pictures/sub/a.jpg").size == (390, 250)


def test_an_unreadable_file_is_reported_and_a_second_run_does_only_what_is_left(
    files, photos, capsys, monkeypatch, tmp_path
):
    source, seen, call = shutil.copytree(photos[0].path.parent, tmp_path / "photos"), [], Detector.detect
    (bad := source / photos[2].name).write_bytes(photos[2].path.read_bytes()[:9000])
    words = ["predict", f"source={source}", *files, f"out={tmp_path / 'out'}"]
    assert main(words) == 2
    assert f"{bad.name} cannot be read" in capsys.readouterr().err
    assert len(coco.read(tmp_path / "out/detections.json").images) == 4
    shutil.copy(photos[2].path, bad)
    monkeypatch.setattr(Detector, "detect", lambda self, photo, closer: seen.append(photo) or call(self, photo, closer))
    assert (main(words), seen) == (0, [bad])
    assert (main([*words, "min_score=0.2"]), len(seen)) == (0, 6)


def test_an_interrupted_folder_resumes(penet, files, squares, load, monkeypatch, tmp_path):
    words, seen, call = ["predict", f"source={squares}", *files], [], Detector.detect
    whole = load(penet(*words, out=tmp_path / "whole") / "detections.json")

    def interrupted(self, photo, closer):
        seen.append(photo)
        if len(seen) == 12:
            raise KeyboardInterrupt
        return call(self, photo, closer)

    monkeypatch.setattr(Detector, "detect", interrupted)
    assert main([*words, f"out={tmp_path / 'out'}"]) == 130
    (journal,) = (tmp_path / "out/.progress").iterdir()
    journal.write_text(journal.read_text()[:-9])
    before = len(seen)
    assert load(penet(*words, out=tmp_path / "out") / "detections.json")["annotations"] == whole["annotations"]
    assert len(seen) - before < 12


def test_a_video_gives_frames_and_an_annotated_copy(penet, files, photos, refused, tmp_path):
    writer = cv2.VideoWriter(str(tmp_path / "clip.avi"), cv2.VideoWriter.fourcc(*"FFV1"), 10, (390, 250))
    for image in photos:
        writer.write(cv2.imread(str(image.path)))
    writer.release()
    out = penet(
        "predict", f"source={tmp_path / 'clip.avi'}", *files, "every=2", "formats=pictures", out=tmp_path / "out"
    )
    frames = coco.read(out / "detections.json").images
    assert [frame.name for frame in frames] == [f"clip.avi/00000{number}.jpg" for number in (0, 2, 4)]
    for frame, image in zip(frames, photos[::2], strict=True):
        assert_same(frame.boxes.xyxy[:4], image.boxes.xyxy)
    assert cv2.VideoCapture(str(out / "pictures/clip.mp4")).get(cv2.CAP_PROP_FRAME_COUNT) == 3
    (tmp_path / "bad.mp4").write_text("no video")
    assert "cannot be read as a video" in refused("predict", f"source={tmp_path / 'bad.mp4'}", *files)


@pytest.mark.parametrize(("dtype", "gain", "gap"), [("uint8", 1, "alpha"), ("uint16", 257, "nodata")])
def test_a_mosaic_gives_each_object_once_in_map_coordinates(
    penet, files, photos, monkeypatch, tmp_path, dtype, gain, gap
):
    monkeypatch.setattr(mosaic, "WINDOW", 800)
    tiles = [[photos[(row + column) % 5] for column in range(5)] for row in range(5)]
    pixels = (
        np.vstack([np.hstack([read_image(image.path) for image in row]) for row in tiles]).clip(1).astype(dtype) * gain
    )
    truth = np.vstack(
        [i.boxes.shifted((390 * x, 250 * y)).xyxy for y, row in enumerate(tiles) for x, i in enumerate(row[:3])]
    )
    bands = np.dstack([pixels, np.full(pixels.shape[:2], 255, dtype)]) if gap == "alpha" else pixels
    bands[:, 3 * 390 :, 3 if gap == "alpha" else slice(None)] = 0
    place = {"crs": "EPSG:2180", "transform": rasterio.Affine(0.1, 0, 500_000, 0, -0.1, 300_000), "photometric": "RGB"}
    place |= {"alpha": "yes"} if gap == "alpha" else {"nodata": 0}
    with rasterio.open(tmp_path / "map.tif", "w", "GTiff", 1950, 1250, bands.shape[2], dtype=dtype, **place) as raster:
        raster.write(np.moveaxis(bands, -1, 0))
    words = f"source={tmp_path / 'map.tif'}", files[0], "formats=gpkg,geojson,csv,pictures"
    out = penet("predict", *words, "show_score=0.25", out=tmp_path / "out")
    meta, _, shapes, _ = pyogrio.raw.read(out / "detections.gpkg")
    x1, y1, x2, y2 = (shapely.bounds(shapely.from_wkb(shapes)) - (500_000, 300_000) * 2).T * 10
    assert meta["crs"] == "EPSG:2180"
    assert_same(np.column_stack([x1, -y2, x2, -y1]), truth)
    assert shapely.from_geojson((out / "detections.geojson").read_text()).centroid.coords[0] == pytest.approx(
        (19, 50.56), abs=0.02
    )


def test_photos_give_no_gis_layer(refused, files, photos):
    assert "penet locate" in refused("predict", f"source={photos[0].path}", *files, "formats=gpkg")
