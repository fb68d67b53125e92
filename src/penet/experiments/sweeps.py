"""Running a sweep: through a W&B server and its agent, or here with Optuna."""

import json
import math
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

import optuna

from penet.core.errors import UserError, cause_of, reading
from penet.core.files import write_json
from penet.core.output import OutputFolder
from penet.core.terminal import console
from penet.experiments.sweep_file import SweepFile
from penet.experiments.trials import run_trial

TRIALS = 10  # for a file with no run_cap


def through_wandb(content: dict[str, Any], trials: int | None) -> None:
    import wandb

    names = {key: content["parameters"].get(f"logger.{key}", {}).get("value") for key in ("project", "entity")}
    project, entity = names["project"] or content.get("project", "penet"), names["entity"] or content.get("entity")
    try:
        sweep = wandb.sweep(content, entity, project)
    except wandb.Error as error:
        raise UserError(f"W&B did not take the sweep: {cause_of(error)}. With via=local it runs here.") from error
    options = [
        "--project",
        project,
        *(["--entity", entity] if entity else []),
        *(["--count", str(trials)] if trials else []),
    ]
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")])  # where `penet` is
    agent = subprocess.run([sys.executable, "-m", "wandb", "agent", *options, sweep], env=os.environ | {"PATH": path})
    if agent.returncode:
        raise UserError(f"The W&B agent ended with status {agent.returncode}. Its output is above.")


def locally(sweep: SweepFile, trials: int | None, seed: int, out: OutputFolder) -> list[dict[str, Any]]:
    """A row for each trial, the best first."""
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    with reading(Path("The sweep file"), "a search space"):
        space = {name: parameter.space(name) for name, parameter in sweep.parameters.items()}
    sampler, size = _sampler(sweep, seed)
    study, total = (
        optuna.create_study(sampler=sampler, direction=sweep.metric.goal),
        trials or sweep.run_cap or size or TRIALS,
    )
    file, identity = out.path / "trials.json", {"sweep": sweep.model_dump(exclude={"run_cap"}), "seed": seed}
    stored: dict[str, Any] = json.loads(file.read_bytes()) if file.exists() else identity | {"trials": []}
    if any(stored[key] != value for key, value in identity.items()):
        raise UserError(f"out={out.path} holds another sweep. Choose a new folder.")
    rows: list[dict[str, Any]] = stored["trials"]
    for number in range(min(total, size or total)):
        trial = study.ask(space)  # a resumed search retraces its steps, as it has the same seed and results
        if number == len(rows):
            values = {name: sweep.parameters[name].rounded(value) for name, value in trial.params.items()}
            rows.append(_trial(sweep, values, out.create() / f"trial-{number + 1}", may_fail=number > 0))
            write_json(file, stored, indent=2)
            console.print(f"Trial {number + 1}: {sweep.metric.name} {rows[-1][sweep.metric.name]} {rows[-1]['error']}")
        value = rows[number][sweep.metric.name]
        if sweep.method == "bayes" and value is not None:
            study.tell(trial, value)
    sign = -1 if sweep.metric.goal == "maximize" else 1
    return sorted(rows, key=lambda row: math.inf if row[sweep.metric.name] is None else sign * row[sweep.metric.name])


def _sampler(sweep: SweepFile, seed: int) -> tuple[optuna.samplers.BaseSampler, int | None]:
    """And the number of trials after which nothing is left to try."""
    if sweep.method == "random":
        return optuna.samplers.RandomSampler(seed), None
    if sweep.method == "bayes":
        return optuna.samplers.TPESampler(n_startup_trials=5, seed=seed), None
    grid = {name: parameter.choices() or [] for name, parameter in sweep.parameters.items()}
    if not all(grid.values()):
        raise UserError("A grid sweep needs `value` or `values` for every parameter.")
    return optuna.samplers.GridSampler(grid, seed), math.prod(map(len, grid.values()))


def _trial(sweep: SweepFile, values: dict[str, Any], folder: Path, may_fail: bool) -> dict[str, Any]:
    """If the first trial fails, other than by diverging, the cause is likely common to all."""
    name, error = sweep.metric.name, ""
    try:
        metrics = run_trial([*sweep.words, *(f"{key}={value}" for key, value in values.items())], folder)
    except UserError as failure:
        if not may_fail and "diverged" not in str(failure):
            raise
        metrics, error = {name.removeprefix("val/"): None}, str(failure)
    if name.removeprefix("val/") not in metrics:
        known = ", ".join(f"val/{key}" for key, value in metrics.items() if isinstance(value, float))
        raise UserError(f"The sweep's metric {name} is not one that its trials report. Choose from {known}.")
    swept = {key: value for key, value in values.items() if len(sweep.parameters[key].choices() or "..") > 1}
    figures = {name: metrics[name.removeprefix("val/")], "ms": metrics.get("milliseconds")}
    return {"trial": folder.name, **figures, **swept, "error": error}
