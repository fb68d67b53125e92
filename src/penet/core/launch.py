"""This process's place among those that torchrun, SLURM or `penet train` itself started."""

import ctypes
import importlib
import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from datetime import timedelta
from functools import cache
from itertools import count
from pathlib import Path
from typing import Any

from penet.core.output import OutputFolder

FOLDER_VARIABLE = "PENET_RUN_FOLDER"  # set for the ranks that `penet train` starts, whose folder it holds
PATIENCE = timedelta(days=7)  # for the slowest rank; torchrun ends them all if one fails
_PR_SET_PDEATHSIG = 1
_ROUNDS = count()  # every rank comes to each exchange in the same order, so their numbers agree


@dataclass(frozen=True)
class Launch:
    rank: int = 0
    ranks: int = 1
    nodes: int = 1
    job: str | None = None  # SLURM's
    inherited: Path | None = None  # the run's folder, in a rank that `penet train` started

    @classmethod
    def detect(cls, command: str) -> Launch:
        """Training is shared by ranks of any origin, prediction by torchrun's, and other commands run alone."""
        env = os.environ
        if command in ("train", "predict") and "TORCHELASTIC_RUN_ID" in env:
            folder = Path(env[FOLDER_VARIABLE]) if FOLDER_VARIABLE in env else None
            return cls(int(env["RANK"]), int(env["WORLD_SIZE"]), int(env["GROUP_WORLD_SIZE"]), inherited=folder)
        if command == "train" and int(env.get("SLURM_STEP_NUM_TASKS", 1)) > 1:  # set by srun, not by sbatch alone
            job = f"{env['SLURM_JOB_ID']}.{env.get('SLURM_STEP_ID', 0)}"
            return cls(int(env["SLURM_PROCID"]), int(env["SLURM_NTASKS"]), int(env["SLURM_NNODES"]), job)
        return cls()

    @property
    def leads(self) -> bool:
        return not self.rank

    @contextmanager
    def claim(self, out: Path | None, command: str) -> Iterator[OutputFolder]:
        """One folder for all ranks. The first checks it, and holds it for them."""
        if self.inherited:
            die_with_parent()
            yield OutputFolder(self.inherited, command)
            return
        if self.job:
            out = out or Path("runs", f"{command.replace(' ', '-')}-job-{self.job}")
        key = f"{next(_ROUNDS)}/out" if self.ranks > 1 and not self.job else None
        if not self.leads:
            path = Path(os.fsdecode(_store().get(key))) if key else out
            assert path
            yield OutputFolder(path, command)
            return
        with OutputFolder.claim(out, command) as folder:
            if key:
                _store().set(key, os.fsencode(folder.path))
            yield folder

    def meet(self) -> None:
        """Wait until every rank is here. For torchrun only."""
        if self.ranks > 1:
            key = f"{next(_ROUNDS)}/done"
            _store().set(f"{key}/{self.rank}", "")
            _store().wait([f"{key}/{rank}" for rank in range(self.ranks)])


@contextmanager
def passing_on(variables: dict[str, str]) -> Iterator[None]:
    """Set those environment variables that are not set yet, for the processes that start during the block."""
    new = {name: value for name, value in variables.items() if name not in os.environ}
    os.environ.update(new)
    try:
        yield
    finally:
        for name in new:
            del os.environ[name]


@contextmanager
def on_sigterm(handler: Any) -> Iterator[None]:
    """Only the main thread can answer signals."""
    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            stack.callback(signal.signal, signal.SIGTERM, signal.signal(signal.SIGTERM, handler))
        yield


def die_with_parent() -> None:
    """Even if the parent is killed."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


@cache
def _store() -> Any:
    distributed = importlib.import_module("torch.distributed")
    store = next(distributed.rendezvous("env://", timeout=PATIENCE))[0]
    return distributed.PrefixStore(f"penet/{os.environ.get('TORCHELASTIC_RESTART_COUNT')}", store)
