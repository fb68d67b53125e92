"""Bad days: a full disk, a kill, hostile files, and two runs at once. Each runs the installed command."""

import os
import resource
import shutil
import signal
import struct
import subprocess
import time
import zipfile
import zlib

import laspy
import pytest


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("[!.]*") if path.is_file() and "/." not in str(path)}


def capped(words, limit, most, seconds=120):
    def cap():
        resource.setrlimit(limit, (most, most))

    return subprocess.run(list(map(str, words)), preexec_fn=cap, capture_output=True, text=True, timeout=seconds)


@pytest.mark.parametrize("name", ["labels", "predict", "export", "train"])
def test_a_full_disk_leaves_the_earlier_result(command, penet, survey_settings, trained, squares, tiny, tmp_path, name):
    fpen = f"fpen={trained['fpen'] / 'best.ckpt'}"
    words, change = {
        "labels": (survey_settings(), "radius=4"),
        "predict": ([f"source={squares}", fpen], "min_score=0.01"),
        "export": ([fpen], f"cpen={trained['cpen'] / 'best.ckpt'}"),
        "train": (["fpen", f"data.root={squares}", *tiny, "steps=1", "devices=1", "logger.mode=disabled"], "steps=3"),
    }[name]
    before = contents(out := penet(name, *words, out=tmp_path))
    result = capped([*command, name, *words, change, f"out={out}"], resource.RLIMIT_FSIZE, 3000)
    assert (result.returncode, "File too large" in result.stderr, "Traceback" in result.stderr) == (2, True, False)
    assert contents(out) | {out / "config.yaml": None} == before | {out / "config.yaml": None}


def test_two_runs_share_a_cache_that_a_killed_one_left(command, survey, survey_settings, labelled, load, tmp_path):
    def start(name):
        words = [*command, "labels", *survey_settings(), f"out={tmp_path / name}"]
        return subprocess.Popen(words, env=os.environ | {"XDG_CACHE_HOME": str(tmp_path)})

    inputs, killed = contents(survey), start("a")
    while not any((tmp_path / "penet").glob("*")) and killed.poll() is None:
        time.sleep(0.005)
    killed.send_signal(signal.SIGKILL)
    killed.wait()
    assert [process.wait() for process in [start("a"), start("b")]] == [0, 0]
    for name in "ab":
        assert (
            load(tmp_path / name / "annotations.json")["annotations"]
            == load(labelled / "annotations.json")["annotations"]
        )
    assert contents(survey) == inputs


def test_a_replaced_checkpoint_is_not_served_from_the_cache(penet, trained, squares, refused, tmp_path):
    words = "predict", f"source={next(squares.rglob('*.jpg'))}", f"fpen={tmp_path / 'best.ckpt'}"
    shutil.copy(trained["fpen"] / "best.ckpt", tmp_path)
    penet(*words, out=tmp_path / "out")
    shutil.copy(trained["cpen"] / "best.ckpt", tmp_path)
    assert "checkpoint of CPEN" in refused(*words)


def huge_png(path):
    header = b"IHDR" + struct.pack(">IIBBBBB", 60_000, 60_000, 8, 2, 0, 0, 0)
    chunks = (struct.pack(">I", len(c) - 4) + c + struct.pack(">I", zlib.crc32(c)) for c in (header, b"IDAT0"))
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(chunks))


def nested_entities(path):
    levels = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(10))
    path.write_text(
        f'<!DOCTYPE d [<!ENTITY e0 "x">{levels}]><document><chunk><sensors>&e10;</sensors></chunk></document>'
    )


def stray_points(path):
    cloud = laspy.create(point_format=0)
    cloud.x, cloud.y, cloud.z = [492_000, 0], [321_000, 5e6], [280, 0]
    cloud.write(path)


def lying_zip(path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("penet.json", "{}")
        archive.filelist[0].file_size = 50 << 30


@pytest.mark.parametrize(
    ("name", "write", "cause"),
    [
        ("a.png", huge_png, "exceeds limit"),
        ("a.xml", nested_entities, "amplification"),
        ("a.penet", lying_zip, "unpacks"),
        ("a.las", stray_points, "1,000 km"),
    ],
)
def test_input_past_a_limit_is_refused_in_little_time_and_memory(
    command, trained, survey_settings, squares, tmp_path, name, write, cause
):
    write(path := tmp_path / name)
    words = {
        "a.png": ["predict", f"source={path}", f"fpen={trained['fpen'] / 'best.ckpt'}"],
        "a.xml": ["labels", *survey_settings(cameras=path)],
        "a.las": ["labels", *survey_settings(cloud=path)],
        "a.penet": ["predict", f"source={squares}", f"fpen={path}"],
    }[name]
    result = capped([*command, *words, f"out={tmp_path / 'out'}"], resource.RLIMIT_DATA, 3 << 30, seconds=60)
    assert (result.returncode, len(result.stderr.splitlines())) == (2, 1)
    assert cause in result.stderr
    assert not (tmp_path / "out").exists()
