"""This process's place among those that torchrun or SLURM started."""

import importlib
import os
from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property
from pathlib import Path
from typing import Any

from penet.core.files import OutputFolder

PATIENCE = timedelta(days=7)  # for the slowest rank; torchrun ends them all if one fails


@dataclass(frozen=True)
class Launch:
    rank: int = 0
    ranks: int = 1
    nodes: int = 1
    job: str | None = None  # SLURM's

    @classmethod
    def detect(cls) -> Launch:
        env = os.environ
        if "TORCHELASTIC_RUN_ID" in env:
            return cls(int(env["RANK"]), int(env["WORLD_SIZE"]), int(env["GROUP_WORLD_SIZE"]))
        if int(env.get("SLURM_STEP_NUM_TASKS", 1)) > 1:  # set by srun, not by sbatch alone
            job = f"{env['SLURM_JOB_ID']}.{env.get('SLURM_STEP_ID', 0)}"
            return cls(int(env["SLURM_PROCID"]), int(env["SLURM_NTASKS"]), int(env["SLURM_NNODES"]), job)
        return cls()

    def claim(self, out: Path | None, command: str) -> OutputFolder:
        """One folder for all ranks. The first checks it."""
        if self.job:
            out = out or Path("runs", f"{command.replace(' ', '-')}-job-{self.job}")
            return OutputFolder(out, command) if self.rank else OutputFolder.claim(out, command)
        return OutputFolder(Path(self._from_first("out", lambda: str(OutputFolder.claim(out, command).path))), command)

    def meet(self) -> None:
        """Wait until every rank is here. For torchrun only."""
        if self.ranks > 1:
            self._store.set(f"done/{self.rank}", "")
            self._store.wait([f"done/{rank}" for rank in range(self.ranks)])

    def _from_first(self, key: str, make: Callable[[], str]) -> str:
        if self.ranks == 1:
            return make()
        if not self.rank:
            self._store.set(key, make())
        return str(self._store.get(key).decode())

    @cached_property
    def _store(self) -> Any:
        distributed = importlib.import_module("torch.distributed")
        store = next(distributed.rendezvous("env://", timeout=PATIENCE))[0]
        return distributed.PrefixStore(f"penet/{os.environ.get('TORCHELASTIC_RESTART_COUNT')}", store)
