"""`penet sweep`."""

from typing import Literal

from pydantic import PositiveInt

from penet.core.files import write_text
from penet.core.output import OutputFolder
from penet.core.provenance import provenance, write_provenance
from penet.core.settings import Frozen, Seed, UserPath
from penet.core.terminal import print_table


class Settings(Frozen):
    file: str
    trials: PositiveInt | None
    via: Literal["auto", "wandb", "local"]
    seed: Seed
    out: UserPath | None
    others: tuple[str, ...] = ()


def run(settings: Settings, out: OutputFolder) -> None:
    from penet.experiments import sweeps
    from penet.experiments.sweep_file import read_sweep
    from penet.formats.tables import table

    content, sweep = read_sweep(settings.file, list(settings.others))
    if settings.via == "wandb" or (settings.via == "auto" and _is_online(settings)):
        sweeps.through_wandb(content, settings.trials)
        return
    rows = sweeps.locally(sweep, settings.trials, settings.seed, out)
    columns = [name for name in rows[0] if any(row[name] not in (None, "") for row in rows)]
    rows = [{"rank": rank, **{name: row[name] for name in columns}} for rank, row in enumerate(rows, 1)]
    write_text(out.path / "ranking.csv", table(rows, rows[0]))
    write_provenance(out.path, provenance("sweep", settings))
    print_table(rows)


def _is_online(settings: Settings) -> bool:
    from penet.training.tracking import choose_mode

    modes = [word.removeprefix("logger.mode=") for word in settings.others if word.startswith("logger.mode=")]
    return choose_mode(modes[-1] if modes else "auto") == "online"
