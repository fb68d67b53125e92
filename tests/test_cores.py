import os
import subprocess
import sys

import pytest
import torch

from penet.core import parallel
from penet.models.hardware import limit_threads


@pytest.fixture
def container(monkeypatch, tmp_path):
    """A machine of 64 cores, with these control-group files."""

    def enter(membership, files):
        for name, text in (files | {"membership": membership}).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")
        monkeypatch.setattr(os, "process_cpu_count", lambda: 64)
        monkeypatch.setattr(parallel, "CGROUPS", tmp_path)
        monkeypatch.setattr(parallel, "MEMBERSHIP", tmp_path / "membership")

    return enter


@pytest.mark.parametrize(
    ("membership", "files", "expected"),
    [
        ("0::/", {"cpu.max": "250000 100000"}, 3),
        ("0::/", {"cpu.max": "max 100000"}, 64),
        ("0::/pod/job", {"pod/job/cpu.max": "max 100000", "pod/cpu.max": "50000 100000"}, 1),
        ("3:cpu,cpuacct:/docker/ab", {"cpu/cpu.cfs_quota_us": 400000, "cpu/cpu.cfs_period_us": 100000}, 4),
        ("4:memory:/\n3:cpu:/", {"cpu/cpu.cfs_quota_us": -1, "cpu/cpu.cfs_period_us": 100000}, 64),
    ],
)
def test_a_quota_limits_the_cores(container, membership, files, expected):
    container(membership, files)
    assert parallel.cores() == expected


def test_torch_keeps_to_the_quota(container):
    container("0::/", {"cpu.max": "400000 100000"})
    before = torch.get_num_threads()
    torch.set_num_threads(64)
    try:
        limit_threads(processes=2)
        assert torch.get_num_threads() == 2
    finally:
        torch.set_num_threads(before)


@pytest.mark.parametrize(("given", "spins"), [({}, 3000), ({"OMP_WAIT_POLICY": "passive"}, 0)])
def test_idle_threads_soon_stop_spinning(given, spins):
    environment = {name: value for name, value in os.environ.items() if "OMP_" not in name} | given
    words = [sys.executable, "-c", "import penet.models.hardware"]
    report = subprocess.run(words, env=environment | {"OMP_DISPLAY_ENV": "verbose"}, capture_output=True, text=True)
    assert f"GOMP_SPINCOUNT = '{spins}'" in report.stderr
