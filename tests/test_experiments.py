import csv
import subprocess

import pytest
import wandb
import yaml
from wandb.sdk.launch.sweeps.utils import create_sweep_command, create_sweep_command_args

from penet import config, usage
from penet.commands import measure, train
from penet.core.errors import UserError
from penet.core.settings import validate
from penet.experiments import ablation, sweeps
from penet.experiments.sweep_file import read_sweep


@pytest.mark.parametrize("name", usage.options("sweeps"))
def test_what_the_agent_would_run_is_a_valid_command(name):
    content, sweep = read_sweep(name, [])
    assert {"${args_no_hyphens}", "${program}"} <= set(create_sweep_command(content["command"]))
    for end in (0, -1):
        values = {key: {"value": (p.choices() or [p.min, p.max])[end]} for key, p in sweep.parameters.items()}
        command, *words = *sweep.words, *create_sweep_command_args({"args": values})["args_no_hyphens"]
        words = [word if "=" in word else f"network={word}" for word in words]
        assert validate({"train": train, "measure": measure}[command].Settings, config.compose(command, words))


def test_a_local_sweep_ranks_its_trials_and_resumes(penet, trained, squares, capsys, tmp_path):
    content = read_sweep("inference", [])[0] | {"parameters": {"most_chips": {"values": [1, 50]}}}
    (tmp_path / "sweep.yaml").write_text(yaml.safe_dump(content))
    files = [f"{name}={trained[name] / 'best.ckpt'}" for name in ("fpen", "cpen")]
    words = "sweep", f"file={tmp_path / 'sweep.yaml'}", f"data.root={squares}", *files, "logger.mode=disabled"
    first = (penet(*words, "trials=1", out=tmp_path / "out") / "trial-1/metrics.json").stat().st_mtime_ns
    rows = list(csv.DictReader((penet(*words, out=tmp_path / "out") / "ranking.csv").read_text().splitlines()))
    assert [row["most_chips"] for row in rows] == ["50", "1"]
    assert float(rows[0]["val/AP"]) > float(rows[1]["val/AP"])
    assert (tmp_path / "out/trial-1/metrics.json").stat().st_mtime_ns == first
    assert "rank  trial" in capsys.readouterr().out


@pytest.mark.parametrize("method", ["bayes", "random"])
def test_a_search_stays_in_its_ranges_and_survives_a_failed_trial(penet, load, monkeypatch, tmp_path, method):
    def trial(words, folder):
        rate = float(dict(word.split("=") for word in words if "=" in word)["recipe.learning_rate"])
        if folder.name == "trial-3":
            raise UserError("out of memory")
        return {"AP": -abs(rate - 0.004)}

    monkeypatch.setattr(sweeps, "run_trial", trial)
    (tmp_path / "sweep.yaml").write_text(yaml.safe_dump(read_sweep("fpen", [])[0] | {"method": method}))
    for count in (7, 12):
        penet("sweep", f"file={tmp_path / 'sweep.yaml'}", f"trials={count}", out=tmp_path / "out")
    rates = [row["recipe.learning_rate"] for row in load(tmp_path / "out/trials.json")["trials"]]
    assert len(set(rates)) == 12
    assert 0.001 <= min(rates) <= max(rates) <= 0.012
    assert (tmp_path / "out/ranking.csv").read_text().strip().endswith("out of memory")


def test_a_wandb_sweep_gets_the_users_settings_and_an_agent(penet, monkeypatch, tmp_path):
    calls = []
    monkeypatch.setattr(wandb, "sweep", lambda *given: calls.append(given) or "abc")
    monkeypatch.setattr(subprocess, "run", lambda words, **_: calls.append(words) or subprocess.CompletedProcess([], 0))
    penet("sweep", "via=wandb", "file=cpen", "trials=3", "data.root=my set", "logger.project=p", out=tmp_path)
    assert calls[0][0]["parameters"]["data.root"] == {"value": "my set"}
    assert calls[1][-6:] == ["agent", "--project", "p", "--count", "3", "abc"]


def test_a_mistyped_setting_stops_a_sweep_at_once(refused):
    assert "Did you mean data.root" in refused("sweep", "data.rot=x")


def test_the_ablation_trains_each_part_and_tabulates_it(penet, squares, tiny, load, monkeypatch, tmp_path):
    def in_this_process(words, folder):
        return load(penet(*words, out=folder) / "metrics.json")

    monkeypatch.setattr(ablation, "run_trial", in_this_process)
    monkeypatch.setattr(ablation, "threaded_map", lambda function, items, _: map(function, items))
    words = f"data.root={squares}", *tiny, "steps=1", "seeds=1", "devices=1", "logger.mode=disabled"
    out = penet("ablation", *words, out=tmp_path)
    recipes = {run: yaml.safe_load((out / f"{run}-0/config.yaml").read_text())["recipe"] for run in ablation.RUNS}
    parts = [(recipes[run]["hierarchy"], recipes[run]["mrm"]) for run in ("flat", "hierarchy", "mrm")]
    assert parts == [(False, False), (True, False), (True, True)]
    assert recipes["whole"]["zoom"] < recipes["flat"]["zoom"]
    assert [row[0] for row in csv.reader((out / "classes.csv").read_text().splitlines())][1:] == list(ablation.ROWS)
