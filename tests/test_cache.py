import os
import subprocess
import sys

import pytest

from penet.core import cache


@pytest.fixture(autouse=True)
def _own_cache(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(cache, "_allowance", 0)


def entries():
    return sorted(path.name for path in cache.folder().iterdir())


def test_any_new_entry_drops_what_was_used_longest_ago(monkeypatch):
    monkeypatch.setattr(cache, "LARGEST", 35)
    for age, name in enumerate(("oldest", "used", "old", "older")):
        (cache.folder() / name).write_bytes(bytes(10))
        os.utime(cache.folder() / name, (age if name != "old" else 9,) * 2)
    assert cache.remember("used", lambda: b"made again") == bytes(10)
    cache.remember("new", lambda: bytes(10))
    assert entries() == ["new", "old", "used"]


def test_scratch_files_stay_while_their_run_lives_and_go_once_it_is_killed():
    script = "from penet.core import cache\nwith cache.writing() as s: (s / 'half').touch(); print(flush=True); input()"
    with subprocess.Popen([sys.executable, "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        cache.prune()
        assert list(cache.folder().glob("*/half"))
        process.kill()
    cache.remember("new", bytes)
    assert entries() == ["new"]
