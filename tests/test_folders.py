"""What commands read from folders, and what they may do to the files that they find there."""

import os
import shutil
import subprocess
import sys

import pytest

from penet.cli import main
from penet.core.files import visible_files
from penet.core.output import OutputFolder

SMALL = "simulate", "step=30", "width=192"


@pytest.fixture
def flight(squares, tmp_path):
    (tmp_path / "fl/day").mkdir(parents=True)
    shutil.copy(next(squares.rglob("*.jpg")), tmp_path / "fl/day/a.jpg")
    return tmp_path / "fl"


@pytest.fixture
def predicted(penet, trained, load):
    def names(source, out):
        penet("predict", f"source={source}", f"fpen={trained['fpen'] / 'best.ckpt'}", "formats=pictures", out=out)
        return [image["file_name"] for image in load(out / "detections.json")["images"]]

    return names


def test_simulating_again_replaces_only_its_own_files(penet, load, tmp_path):
    penet(*SMALL, "length=90", out=tmp_path)
    for folder in ("images", "params"):
        (tmp_path / folder / "mine.txt").write_text("mine")
    penet(*SMALL, "length=30", out=tmp_path)
    photos = {image["file_name"] for image in load(tmp_path / "truth.json")["images"]}
    assert {path.name for path in (tmp_path / "images").iterdir()} == photos | {"mine.txt"}
    assert (tmp_path / "params/mine.txt").read_text() == "mine"


def test_a_users_file_with_the_name_of_a_new_output_is_kept(penet, trained, flight, tmp_path, capsys):
    words = ["predict", f"source={flight}", f"fpen={trained['fpen'] / 'best.ckpt'}"]
    (table := penet(*words, out=tmp_path / "out") / "detections.csv").write_text("mine")
    assert main([*words, "formats=csv", f"out={table.parent}"]) == 2
    assert ("detections.csv" in capsys.readouterr().err, table.read_text()) == (True, "mine")


def test_writing_to_an_exported_photo_leaves_the_original(penet, survey, survey_settings, tmp_path):
    images = shutil.copytree(survey / "images", tmp_path / "images")
    before = {path.stem: path.read_bytes() for path in images.iterdir()}
    out = penet("labels", *survey_settings(images=images), out=tmp_path / "out")
    damaged, untouched, *others = sorted(out.glob("yolo/images/train/*.jpg"))
    for path in (damaged, *others):
        path.write_bytes(b"rewritten")
    assert {path.stem: path.read_bytes() for path in images.iterdir()} == before
    copy = untouched.stat().st_ino
    penet("labels", *survey_settings(images=images), out=out)
    assert all(path.read_bytes() == before[path.stem] for path in out.rglob("*.jpg"))
    assert untouched.stat().st_ino == copy
    assert not any(path.samefile(photo) for path in out.rglob("*.jpg") for photo in images.iterdir())


def test_a_folder_in_use_is_refused_until_its_run_is_killed(penet, tmp_path, capsys):
    script = (
        "import sys, pathlib; from penet.core.output import OutputFolder\n"
        "with OutputFolder.claim(pathlib.Path(sys.argv[1]), 'simulate') as out, out.updating() as scratch:\n"
        "    (scratch / 'half').touch(); print(flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script, tmp_path], **pipes) as first:
        first.stdout.readline()
        assert main([*SMALL, "length=30", f"out={tmp_path}"]) == 2
        assert "in use by another run" in capsys.readouterr().err
        assert list(tmp_path.glob("*/half"))
        first.kill()
    penet(*SMALL, "length=30", out=tmp_path)
    assert sorted(path.name for path in tmp_path.glob(".*")) == [".penet", ".penet-files"]


def test_a_second_training_is_refused_too(squares, tiny, tmp_path):
    with OutputFolder.claim(tmp_path, "train fpen"):
        assert main(["train", "fpen", f"data.root={squares}", *tiny, "steps=1", f"out={tmp_path}"]) == 2
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize("pattern", ["**/*.jpg", "**", "*/**/*.jpg", ""])
def test_pictures_are_no_input_to_the_next_run(predicted, flight, pattern):
    for out in ("found", "found", "other"):
        assert predicted(flight / pattern, flight / out) == ["day/a.jpg"]


def test_a_single_wildcard_does_not_lead_to_pictures(predicted, flight):
    predicted(flight / "day", flight / "found")
    shutil.copytree(flight / "day", flight / "week/day")
    assert predicted(flight / "*/*/*.jpg", flight / "other") == ["week/day/a.jpg"]


@pytest.mark.parametrize("pattern", ["**/*.jpg", "*/*.jpg", ""])
def test_links_do_not_repeat_photos(predicted, flight, tmp_path, pattern):
    shutil.copytree(flight / "day", tmp_path / "another flight")
    for link, target in {"day/loop": "..", "day/self": ".", "above": "..", "a-latest": "day"}.items():
        (flight / link).symlink_to(target)
    assert predicted(flight / pattern, tmp_path / "out") == ["day/a.jpg"]


def test_a_link_to_a_folder_elsewhere_is_followed(flight, tmp_path):
    (tmp_path / "all").mkdir()
    (tmp_path / "all/card").symlink_to(flight)
    assert visible_files(tmp_path / "all", (".jpg",)) == [tmp_path / "all/card/day/a.jpg"]


def test_a_name_that_is_not_utf8_is_written_and_read_back(penet, trained, flight, tmp_path):
    (flight / "day/a.jpg").rename(flight / os.fsdecode(b"s\xfcd.jpg"))
    words = f"source={flight}", f"fpen={trained['fpen'] / 'best.ckpt'}", "formats=csv,yolo,pictures"
    out = penet("predict", *words, out=tmp_path / "out")
    assert "s\\udcfcd.jpg," in (out / "detections.csv").read_text("utf-8")
    truth = "data=coco", f"data.root={out / 'detections.json'}", "split=all"
    assert (penet("evaluate", *truth, f"predictions={out}", out=tmp_path / "scores") / "report.html").is_file()
