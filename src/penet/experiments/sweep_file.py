"""W&B's sweep files, as far as a local search can follow them."""

import math
from pathlib import Path
from typing import Any, Literal

import yaml
from optuna import distributions
from pydantic import BaseModel, PositiveInt

from penet import config, usage
from penet.conf import CONF
from penet.core.errors import UserError, reading


class Metric(BaseModel):
    name: str
    goal: Literal["maximize", "minimize"] = "minimize"


class Parameter(BaseModel):
    value: Any = None
    values: list[Any] | None = None
    distribution: str | None = None
    min: int | float | None = None
    max: int | float | None = None
    q: int | float = 1

    def choices(self) -> list[Any] | None:
        """All its values, if they can be listed."""
        if self.min is None or self.max is None:
            return self.values or [self.value]
        return list(range(int(self.min), int(self.max) + 1)) if self._kind() == "int_uniform" else None

    def _kind(self) -> str:
        whole = isinstance(self.min, int) and isinstance(self.max, int)
        return self.distribution or ("int_uniform" if whole else "uniform")

    def space(self, name: str) -> distributions.BaseDistribution:
        kind = self._kind().removeprefix("q_")
        if self.min is None or self.max is None:
            if self.values or "value" in self.model_fields_set:
                return distributions.CategoricalDistribution(self.values or [self.value])
        elif kind == "int_uniform":
            return distributions.IntDistribution(int(self.min), int(self.max))
        elif kind in ("uniform", "log_uniform_values"):
            return distributions.FloatDistribution(self.min, self.max, log=kind != "uniform")
        elif kind == "log_uniform":
            return distributions.FloatDistribution(math.exp(self.min), math.exp(self.max), log=True)
        raise ValueError(
            f"{name} needs `value`, `values`, or `min` and `max` with a uniform or log-uniform distribution"
        )

    def rounded(self, value: Any) -> Any:
        if self._kind().startswith("q_"):
            return round(value / self.q) * self.q
        return value if self.min is None or isinstance(value, int) else float(f"{value:.4g}")


class SweepFile(BaseModel):
    method: Literal["grid", "random", "bayes"]
    metric: Metric
    command: list[str]
    parameters: dict[str, Parameter]
    run_cap: PositiveInt | None = None

    @property
    def words(self) -> list[str]:
        """The penet command, with the settings that the file's `command` fixes."""
        start = next((index for index, word in enumerate(self.command) if word in ("train", "measure")), None)
        if start is None or "${args_no_hyphens}" not in self.command:
            raise ValueError("`command` must run `penet train` or `penet measure`, and hold ${args_no_hyphens}")
        return [word for word in self.command[start:] if not word.startswith("${")]


def read_sweep(name: str, fixed: list[str]) -> tuple[dict[str, Any], SweepFile]:
    """The file's content, with the `key=value` words of `fixed` as parameters of one value; and the same, checked."""
    path = CONF / "sweeps" / f"{name}.yaml" if name in usage.options("sweeps") else Path(name).expanduser()
    with reading(path, "a W&B sweep file", yaml.YAMLError):
        content = yaml.safe_load(path.read_text(encoding="utf-8-sig"))
        SweepFile.model_validate(content)
        content["parameters"] |= {key: {"value": value} for key, _, value in (word.partition("=") for word in fixed)}
        sweep = SweepFile.model_validate(content)
        command, *given = sweep.words
    given = [word for word in given if "=" in word]
    first = [f"{key}={(parameter.choices() or [1])[0]}" for key, parameter in sweep.parameters.items()]
    try:
        config.compose(command, given + first)
    except UserError as error:
        raise UserError(f"{path}, or a setting for its trials: {error}") from None
    return content, sweep
