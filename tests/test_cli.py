import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from penet import usage
from penet.cli import main
from penet.core.files import atomic


@pytest.mark.parametrize("command", usage.COMMANDS)
def test_help_lists_every_setting(command, capsys):
    assert main([command, "--print-config"]) == 0
    values = yaml.safe_load(capsys.readouterr().out)
    keys = [f"{k}.{s}" if s else k for k, v in values.items() for s in (v if isinstance(v, dict) else [None])]
    assert main([command, "--help"]) == 0
    text = capsys.readouterr().out
    assert {key for key in keys if f"  {key}=" not in text} <= {"network", "data.name"}


@pytest.mark.parametrize("path", ["my data/é,[1]=2", "2024", "007", "${oops}", "a: b #c"])
def test_any_path_is_a_value(capsys, path):
    assert main(["train", "fpen", "data=coco", f"data.root={path}", "minutes=1.5", "--print-config"]) == 0
    values = yaml.safe_load(capsys.readouterr().out)
    assert (str(values["data"]["root"]), values["minutes"], values["network"]) == (path, 1.5, "fpen")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("trian", "not a command"),
        ("train fpen data.root=x minuts=3", "minuts is not a setting here. Did you mean minutes?"),
        ("train fpen data.root=x minutes=soon", "minutes=soon is not valid"),
        ("train fpen data.root=x minutes=0", "minutes=0 is not valid"),
        ("train fpen data.root=x recipe.chip=100", "recipe.chip=100 is not valid"),
        ("train fpen data=coco data.root=x data.val_share=2", "data.val_share=2 is not valid"),
        ("train fpen data=kitti", "Choose from coco, joint, railway, uavdt, visdrone, voc, yolo"),
        ("train gpen data.root=x", "'cpen', 'fpen' or 'road'"),
        ("train fpen data=coco", "data.root must be given"),
        ("train fpen data=uavdt", "UAV-benchmark-M.zip"),
        ("train fpen data.root=nowhere", "data.root=nowhere does not exist"),
        ("predict source=nowhere fpen=x", "source=nowhere does not exist"),
        ("labels --verbose", "Write key=value"),
        ("demo length=1", "length=1 is not valid"),
    ],
)
def test_mistakes_get_one_message(refused, words, message):
    assert message in refused(*words.split())


def test_a_folder_of_other_files_is_left_alone(survey, labelled, survey_settings, capsys, tmp_path):
    (tmp_path / "annotations.json").write_text("mine")
    for folder in (tmp_path, survey, tmp_path / "annotations.json"):
        assert main(["labels", *survey_settings(), f"out={folder}"]) == 2
        assert f"out={folder}" in capsys.readouterr().err
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_a_command_updates_its_own_folder_and_a_failure_keeps_it(penet, labelled, survey_settings, tmp_path):
    file = shutil.copytree(labelled, tmp_path / "labels") / "annotations.json"
    before = file.read_text()
    assert main(["labels", *survey_settings(cloud="nowhere"), f"out={file.parent}"]) == 2
    assert file.read_text() == before
    penet("labels", *survey_settings(method="paper"), out=file.parent)
    assert file.read_text() != before


def test_an_interrupted_write_keeps_the_old_file(tmp_path):
    (tmp_path / "a").write_text("old")
    with pytest.raises(KeyboardInterrupt), atomic(tmp_path / "a") as scratch:
        scratch.write_text("half")
        raise KeyboardInterrupt
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_labels_evaluate_locate_and_help_never_import_torch(survey_settings, labelled, tmp_path):
    (tmp_path / "none.json").write_text("[]")
    commands = [
        ["train", "--help"],
        ["labels", *survey_settings()],
        ["evaluate", "data=railway", *survey_settings("data."), "predictions=none.json"],
        ["locate", f"detections={labelled / 'annotations.json'}", survey_settings()[0]],
    ]
    script = f"import sys, penet.cli as c; assert not any(map(c.main, {commands})); assert 'torch' not in sys.modules"
    assert subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=False).returncode == 0
    assert len(list((tmp_path / "runs").iterdir())) == 3


def test_make_hands_on_awkward_paths():
    path = "my data/é, [1]=2 (a)"
    words = [
        "make",
        "-s",
        "-o",
        "setup",
        "predict",
        f"BIN={Path(sys.executable).parent}",
        f"ARGS=source='{path}' --print-config",
    ]
    assert yaml.safe_load(subprocess.check_output(words, cwd=Path(__file__).parents[1]))["source"] == path
