import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).parents[1]
PLACES = {"src/penet": "penet", "conf": "penet/conf", "data_modules": "penet/data_modules"}
WATCHED = """
import sys
hosts = set()
def note(event, given):
    if event == "socket.getaddrinfo" or (event == "socket.connect" and isinstance(given[1], tuple)):
        hosts.add(given[0] if event == "socket.getaddrinfo" else given[1][0])
sys.addaudithook(note)
import penet.cli
assert not penet.cli.main(sys.argv[2:])
files = [module.__file__ for name, module in sys.modules.items() if name.split(".")[0] == "penet"]
assert all(file.startswith(sys.argv[1]) for file in files if file), files
assert hosts <= {"localhost", "127.0.0.1", "::1"}, hosts
"""


def test_the_wheel_holds_the_tree_and_runs_the_main_job_with_no_network(tmp_path, tiny):
    """An unlisted sub-package imports in an editable install, and is missing only from the wheel."""
    expected = set()
    for folder, installed in PLACES.items():
        copy = shutil.copytree(ROOT / folder, tmp_path / folder, ignore=shutil.ignore_patterns("__pycache__", ".*"))
        expected |= {f"{installed}/{path.relative_to(copy)}" for path in copy.rglob("*") if path.is_file()}
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, tmp_path)
    build = "from setuptools.build_meta import build_wheel; build_wheel('dist')"
    subprocess.run([sys.executable, "-c", build], cwd=tmp_path, check=True, capture_output=True)
    with zipfile.ZipFile(next((tmp_path / "dist").iterdir())) as wheel:
        assert {name for name in wheel.namelist() if name.startswith("penet/")} == expected
        wheel.extractall(site := tmp_path / "site")
    (elsewhere := tmp_path / "Zażółć [1], a=b").mkdir()
    words = ["demo", "length=90", "minutes=0.03", *tiny, f"out={elsewhere / 'out'}"]
    environment = os.environ | {"PYTHONPATH": str(site)}
    run = subprocess.run(
        [sys.executable, "-c", WATCHED, site, *words], cwd=elsewhere, env=environment, capture_output=True, text=True
    )
    assert run.returncode == 0, run.stderr
    assert run.stdout.splitlines()[-1].endswith(str(elsewhere / "out/map/report.html"))
    assert "simulated" in (elsewhere / "out/scores/report.html").read_text()
