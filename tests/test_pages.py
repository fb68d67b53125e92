"""The pages in headless Chromium, offline and from a file, used as a person would."""

import csv
import io
import json
import os
import shutil
from dataclasses import replace

import numpy as np
import pyproj
import pytest
import rasterio
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import ExifTags, Image
from playwright.sync_api import expect, sync_playwright
from rasterio.transform import Affine

from penet.core.boxes import Boxes
from penet.core.labelled import LabelledImage, LabelSet
from penet.core.taxonomy import Taxonomy
from penet.evaluation import coco
from penet.evaluation.analysis import Analysis
from penet.reports import browser, pages
from penet.reports.evaluation import write_report
from penet.reports.maps import MapObject
from penet.reports.orthomosaic import orthomosaic_report
from penet.reports.pictures import encoded
from penet.reports.relief import Grid

ODD = "</script><img src=x onerror=alert(1)> $$\\frac{a$$ {{ 1 }} @x żółw"
BROWSERS = ("chromium", "chromium-browser", "google-chrome")
RED, BLUE = (230, 20, 20), (20, 20, 230)


@pytest.fixture(scope="module")
def chromium():
    """Module-wide only, since Playwright's event loop would be in the way of the notebooks'."""
    program = os.environ.get("CHROMIUM") or next(filter(None, map(shutil.which, BROWSERS)), None)
    if not program:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("no Chromium here; see docs/install.md")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--disable-gpu", "--disable-quic"])


@pytest.fixture
def opened(chromium, tmp_path):
    """Open a copy of a folder's report, alone. It must ask for nothing, and raise no error and no dialog."""
    context = chromium.new_context(offline=True, viewport={"width": 1200, "height": 1000})
    context.set_default_timeout(90_000)
    faults = []

    def open_(folder):
        alone = tmp_path / f"sent-{len(context.pages)}.html"
        shutil.copy(folder / "report.html", alone)
        page = context.new_page()
        page.on("pageerror", faults.append)
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.on("console", lambda message: message.type == "error" and faults.append(message.text))
        page.on("request", lambda r: r.url.startswith(("data:", "blob:", alone.as_uri())) or faults.append(r.url))
        page.goto(alone.as_uri())
        page.wait_for_selector("body[data-ready]")
        return page

    yield open_
    context.close()
    assert faults == []


def spot(page, x, y):
    """Where a place of the plot is on the screen, by Bokeh's own scales."""
    return page.evaluate(
        """([x, y]) => {
            const { frame } = views[stage.id], { left, top } = views[stage.id].el.getBoundingClientRect();
            return [left + frame.x_scale.compute(x), top + frame.y_scale.compute(y)];
        }""",
        [x, y],
    )


def object_at(page, id_):
    return spot(
        page, *page.evaluate("id => { const one = objects.find(o => o.id === id); return [one.x, one.y] }", id_)
    )


def shows(page, place, colour):
    """Whether the screen comes to have about this colour there."""
    for _ in range(25):
        shot = page.screenshot(clip={"x": place[0], "y": place[1], "width": 1, "height": 1})
        if np.abs(np.subtract(Image.open(io.BytesIO(shot)).convert("RGB").getpixel((0, 0)), colour)).max() < 50:
            return True
        page.wait_for_timeout(200)
    return False


def column(page, table, index=0):
    return page.locator(f"#{table} tbody tr td:nth-child({index + 1})").all_text_contents()


def write_map(folder, crs, transform, statuses=("labelled", "no labels")):
    """A red patch, and a blue one 40 pixels to the right and 120 down. Returns their longitudes and latitudes."""
    pixels = np.full((200, 300, 3), 110, np.uint8)
    pixels[20:60, 100:140] = RED
    pixels[140:180, 140:180] = BLUE
    with rasterio.open(folder / "map.tif", "w", "GTiff", 300, 200, 3, crs, transform, "uint8") as file:
        file.write(pixels.transpose(2, 0, 1))
    places = [transform @ place for place in ((120, 40), (160, 160), (9000, 100))]
    objects = [
        MapObject(7, "car", shapely.Point(places[0]), statuses[0], {"score": np.float32(0.5), ODD: ODD}),
        MapObject(ODD, ODD, shapely.Point(places[1]), statuses[0], {"score": np.nan}),
        MapObject(9, "car", shapely.Point(places[2]), statuses[1]),
    ]
    zone = shapely.Polygon([transform @ corner for corner in ((200, 10), (290, 10), (290, 100))])
    record = {"penet": "9.9", "command": "predict", "checkpoints": {"fpen": {"name": ODD, "sha256": "abc"}}}
    text = orthomosaic_report(ODD, [folder / "map.tif"], objects, ODD, record, [(ODD, zone)])
    (folder / "report.html").write_text(text, "utf-8")
    return [pyproj.Transformer.from_crs(crs, 4326, always_xy=True).transform(*place) for place in places[:2]]


@pytest.mark.parametrize(
    ("crs", "transform"),
    [
        ("EPSG:32633", Affine.translation(5e5, 55e5) @ Affine.rotation(35) @ Affine.scale(0.1, -0.1)),
        ("EPSG:4326", Affine(2e-6, 0, 15, 0, 1e-6, 60)),  # stored from the south up
        ("EPSG:2053", Affine(0.1, 0, 100, 0, -0.1, 28e5)),  # whose axes point west and south
    ],
)
def test_north_is_up_and_the_map_lies_under_its_objects(opened, tmp_path, crs, transform):
    red, blue = write_map(tmp_path, crs, transform)
    page = opened(tmp_path)
    first, second = np.array([object_at(page, "7"), object_at(page, ODD)])
    bearing, _, metres = pyproj.Geod(ellps="WGS84").inv(*red, *blue)
    right, down = second - first
    assert np.degrees(np.arctan2(right, -down)) == pytest.approx(bearing, abs=0.5)
    assert np.hypot(right, down) * page.evaluate("stage.step") == pytest.approx(metres, rel=0.01)
    assert shows(page, first + np.array([-20, 15]), RED)
    assert shows(page, second + np.array([-20, 15]), BLUE)


def test_a_map_pans_zooms_filters_shows_photos_and_prints(opened, tmp_path):
    write_map(tmp_path, "EPSG:32633", Affine(0.1, 0, 5e5, 0, -0.1, 55e5))
    page = opened(tmp_path)
    assert page.text_content("h1") == ODD
    assert f"penet 9.9 predict · FPEN {ODD}" in page.text_content("header")
    assert page.locator("#totals tbody tr").nth(1).inner_text().split() == ["car", "2", "1", "1"]
    assert object_at(page, "9")[0] > 5000  # where it is, not at the edge

    before = np.array(object_at(page, ODD))
    page.mouse.move(*before)
    page.mouse.down()
    page.mouse.move(*before - (60, 90), steps=6)
    page.mouse.up()
    step = page.evaluate("stage.step")
    page.mouse.wheel(0, -200)
    page.wait_for_function("step => stage.step < 0.9 * step", arg=step)
    assert object_at(page, ODD) == pytest.approx(before - (60, 90), abs=25)
    page.mouse.click(*object_at(page, ODD))
    assert page.text_content("#details h3") == f"{ODD} {ODD}"
    crop = page.locator("#details figure > svg").bounding_box()
    assert shows(page, (crop["x"] + 0.35 * crop["width"], crop["y"] + 0.5 * crop["height"]), BLUE)

    page.select_option("#class", label="car")
    assert column(page, "objects") == ["7", "9"]
    page.select_option("#status", label="no labels")
    page.click("#objects tbody tr")
    assert page.text_content("#details h3") == "car 9"
    assert 0 < object_at(page, "9")[0] < 1200
    assert page.pdf().count(b"/Subtype /Image") >= 1


def test_the_labels_page_shows_the_site_and_the_worst_object_first(opened, labelled):
    page = opened(labelled)
    with (labelled / "objects.csv").open() as file:
        quality = {row["id"]: float(row["quality"]) for row in csv.DictReader(file)}
    ids = column(page, "objects")
    assert [quality[id_] for id_ in ids] == sorted(quality.values())
    assert page.evaluate("data.backdrops.length") == 2  # the cloud, and the photos over it
    page.mouse.click(*object_at(page, ids[-1]))
    assert page.text_content("#details h3").endswith(f" {ids[-1]}")
    assert page.locator("#details image").count() >= 1
    assert page.locator("#details img").count() == 1  # its points


def test_photos_alone_give_locate_a_top_view_in_the_right_place(opened, penet, survey, tmp_path):
    """Each pole's foot is painted into the photos, and must come to lie under its dot."""
    from penet.survey.cameras import read_project

    words = f"detections={survey / 'truth.json'}", f"cameras={survey / 'params'}"
    with (penet("locate", *words, out=tmp_path / "first") / "objects.csv").open() as file:
        rows = list(csv.DictReader(file))
    foot = np.array([float(rows[2][axis]) for axis in "xyz"])
    around = foot + np.pad(np.mgrid[-3:3:0.04, -3:3:0.04].reshape(2, -1).T, ((0, 0), (0, 1)))
    photos = shutil.copytree(survey / "images", tmp_path / "images")
    for camera in read_project(survey / "params").cameras:
        pixels = np.array(Image.open(photos / camera.photo))
        places = camera.project(around)[0]
        x, y = places[camera.in_frame(places)].astype(int).T
        pixels[y, x] = BLUE
        Image.fromarray(pixels).save(photos / camera.photo)
    page = opened(penet("locate", *words, f"images={photos}", out=tmp_path / "second"))
    page.fill("#search", rows[2]["id"])
    page.press("#search", "Enter")
    page.click("#in")
    page.uncheck("#ids")
    x, y = page.evaluate("stage.middle")
    assert all(shows(page, spot(page, x + east, y + north), BLUE) for east in (-2, 2) for north in (-2, 2))
    assert page.locator("#details image").count() == 4


def scored(folder, photos=3):
    """Photo n misses n small red cars. The first also misses two large buses, and has a false alarm."""
    images, detections = [], {}
    for number in range(photos):
        cars = np.array([[30.0 + 40 * index, 20, 50 + 40 * index, 40] for index in range(2 * number + 1)])
        boxes = Boxes.concatenate(
            [Boxes.of(cars), Boxes.of(np.array([[9.0, 90, 99, 190]] * (not number)).reshape(-1, 4), 1)]
        )
        pixels = np.full((200, 300, 3), 110, np.uint8)
        for x1, y1, x2, y2 in cars.astype(int):
            pixels[y1:y2, x1:x2] = RED
        exif = Image.Exif()
        exif[ExifTags.Base.Orientation] = 6  # labels are of the pixels as stored
        Image.fromarray(pixels).save(path := folder / f"{number}.jpg", exif=exif)
        images.append(LabelledImage(number, path.name, path, (300, 200), boxes))
        detections[number] = replace(boxes[:1], scores=np.array([0.9]))
    detections[0] = Boxes.concatenate([detections[0], Boxes(np.array([[200.0, 99, 240, 140]]), *np.ones((2, 1), int))])
    truth = LabelSet(Taxonomy.flat(["car", ODD]), tuple(images))
    metrics = coco.score(truth, detections) | {"split": "val"}
    write_report(folder, metrics, metrics, Analysis(truth, detections, coco), ODD)
    return folder


def test_photos_are_ranked_by_the_errors_asked_for_and_the_box_at_fault_is_marked(opened, tmp_path):
    page = opened(scored(tmp_path))
    assert (column(page, "photos"), column(page, "photos", 1)) == (["2.jpg", "0.jpg", "1.jpg"], ["4", "2", "2"])
    assert shows(page, spot(page, 200, 30), RED)
    assert {"missed: car", f"missed: {ODD}"} < set(page.locator("#examples figcaption").all_text_contents()[:4])
    page.select_option("#class", label="car")
    assert column(page, "photos") == ["2.jpg", "1.jpg"]
    page.click("#photos tbody tr:nth-child(2)")
    assert (page.text_content("#name"), column(page, "errors")) == ("1.jpg", ["missed: car"] * 2)

    page.click("#classes [data-pick='-1 1']")
    assert (column(page, "photos"), column(page, "errors")) == (["0.jpg"], [f"false alarm: {ODD}"])
    page.click("#examples figure")
    step = page.evaluate("stage.step")
    assert page.evaluate("stage.middle") == [220, 119.5]
    assert shows(page, spot(page, 200 - 6 * step, 120), (255, 255, 255))


def test_a_photo_that_the_page_lacks_is_read_from_a_folder_that_the_user_picks(opened, tmp_path, monkeypatch):
    monkeypatch.setattr(browser, "MOST_PHOTOS", 1)
    (folder := tmp_path / "photos").mkdir()
    page = opened(scored(folder))
    page.click("#photos tbody tr:nth-child(3)")
    expect(page.locator("#remark")).to_contain_text("does not hold the photo")
    page.set_input_files("#folder", folder)
    assert shows(page, spot(page, 120, 30), RED)


def test_a_run_has_its_curves_data_and_samples_with_no_wandb(opened, trained):
    run = trained["fpen"]
    with (run / "metrics.csv").open() as file:
        rows = list(csv.DictReader(file))
    best = json.loads((run / "metrics.json").read_text())
    assert [int(row["step"]) for row in rows if row["train/loss"]] == [1, *range(10, 401, 10)]
    assert float(rows[-1]["train/loss"]) < float(rows[0]["train/loss"])
    assert max(float(row["val/AP"] or 0) for row in rows) == pytest.approx(best["AP"], abs=1e-3)
    page = opened(run)
    assert page.locator("figure h3").all_text_contents()[:2] == ["Training loss", "Validation"]
    assert column(page, "classes", 1)[0] == "48"
    assert page.locator("[data-strip=crops] rect.true").count() >= 4
    assert page.locator("[data-strip=predictions] rect.found").count() >= 8
    assert "chip" in (trained["cpen"] / "report.html").read_text()


def test_pictures_share_the_room_that_the_data_leaves(tmp_path, monkeypatch):
    """The same rule at a tenth of the size. benchmarks/page_sizes.py has the whole."""
    monkeypatch.setattr(pages, "PAGE_BYTES", 3_500_000)
    monkeypatch.setattr(pages, "LEAST_ROOM", 0)
    rng = np.random.default_rng(0)
    noise = rng.integers(0, 256, (3, 600, 600), np.uint8)
    with rasterio.open(
        tmp_path / "m.tif", "w", "GTiff", 600, 600, 3, None, Affine(1, 0, 0, 0, -1, 600), "uint8"
    ) as file:
        file.write(noise)
    places = rng.uniform(50, 550, (1000, 2))
    objects = [MapObject(n, f"class {n % 100}", shapely.box(*xy, *xy + 30)) for n, xy in enumerate(places)]
    text = orthomosaic_report("Many", [tmp_path / "m.tif"], objects, "", None)
    assert text.count("data:image/webp") >= 1000
    assert len(text.encode()) < pages.PAGE_BYTES


@settings(max_examples=20)
@given(st.integers(1, 300), st.integers(1, 300), st.integers(600, 30_000))
def test_a_picture_keeps_to_its_allowance(width, height, allowance):
    assert len(encoded(np.random.default_rng(0).integers(0, 256, (height, width, 3), np.uint8), allowance)) <= allowance


@given(st.floats(0, 360), st.floats(0, 2000), st.floats(0, 200))
def test_a_grid_holds_each_point_of_a_corridor_in_the_cell_at_its_place(degrees, length, width):
    cosine, sine = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    plan = np.random.default_rng(0).random((50, 2)) * (length, width) @ [[cosine, sine], [-sine, cosine]] + (5e5, 5e6)
    grid = Grid.around(plan).divided(0.25, 5000)
    columns, rows = grid.cells(plan)
    assert np.linalg.norm(grid.middles()[rows, columns] - plan, axis=1).max() <= 0.71 * grid.step
