"""Starting a run's ranks on this machine, and ending them together.

Lightning would start them by running the caller's script again, and leave the others waiting when one fails.
"""

import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import IO

from penet.core.errors import Terminated, UserError
from penet.core.launch import FOLDER_VARIABLE, on_sigterm
from penet.core.settings import flattened
from penet.training.settings import TrainSettings

GRACE_SECONDS = 3  # for the other ranks to end, once one has failed
SAVING_SECONDS = 60  # for all to save and end, after SIGTERM or Ctrl-C
_ERROR = "penet: error: "


def run_ranks(settings: TrainSettings, folder: Path, ranks: int) -> None:
    """Each rank is the `penet train` command, as under torchrun. The first failure is raised here, alone."""
    values = flattened(settings.model_dump(mode="json") | {"out": None})
    words = [f"data={values.pop('data.name')}", *(f"{key}='{value}'" for key, value in values.items())]
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        shared = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": probe.getsockname()[1], FOLDER_VARIABLE: folder}
    shared |= {"TORCHELASTIC_RUN_ID": "penet", "WORLD_SIZE": ranks, "LOCAL_WORLD_SIZE": ranks}
    shared |= {"GROUP_WORLD_SIZE": 1, "GROUP_RANK": 0}
    with ExitStack() as stack:
        logs: dict[subprocess.Popen[bytes], IO[bytes]] = {}
        stack.enter_context(on_sigterm(_raise_terminated))
        try:
            for rank in range(ranks):
                own = {name: str(value) for name, value in (shared | {"RANK": rank, "LOCAL_RANK": rank}).items()}
                log = stack.enter_context(tempfile.TemporaryFile())
                command = [sys.executable, "-m", "penet", "train", *words]
                logs[subprocess.Popen(command, env=os.environ | own, stderr=log)] = log
            while None in (statuses := [process.poll() for process in logs]) and not any(statuses):
                time.sleep(0.05)
        except BaseException:
            _end(list(logs), SAVING_SECONDS)
            raise
        failed = [process for process, status in zip(logs, statuses, strict=True) if status]
        _end(list(logs), GRACE_SECONDS)
        # A rank that loses touch with a failed one raises too, and may be the first to end.
        speaker = min(failed + [p for p in logs if p.returncode == 2] or logs, key=lambda p: p.returncode != 2)
        logs[speaker].seek(0)
        text = logs[speaker].read().decode(errors="replace")
    if speaker.returncode == 2:
        raise UserError(text.rpartition(_ERROR)[2].strip())
    if speaker.returncode in (Terminated.STATUS, -signal.SIGTERM):
        raise Terminated
    sys.stderr.write(text)
    if speaker.returncode:
        rank = list(logs).index(speaker)
        raise UserError(f"Rank {rank} ended with status {speaker.returncode}. Run the command again to resume.")


def _raise_terminated(*_: object) -> None:
    raise Terminated


def _end(processes: list[subprocess.Popen[bytes]], seconds: float) -> None:
    for process in processes:
        process.terminate()
    deadline = time.monotonic() + seconds
    for process in processes:
        with suppress(subprocess.TimeoutExpired):
            process.wait(max(0, deadline - time.monotonic()))
        process.kill()
        process.wait()
