"""Imports point one way: no cycles among modules, and each package uses only those below it."""

import ast
import graphlib
import subprocess
import sys
from pathlib import Path

import pytest

import penet
from penet import data_modules

# Lowest first. The packages of one row do not import each other.
LAYERS = [
    {"conf", "lazy"},
    {"usage", "core"},
    {"config", "formats", "geo", "detection"},
    {"survey", "evaluation"},
    {"datasets", "reports", "models", "experiments"},
    {"data_modules", "inference"},
    {"training"},
    {"cli"},
    {"commands", "__main__"},
]
FILES = {
    ".".join((name, *path.relative_to(home).with_suffix("").parts)).removesuffix(".__init__"): path
    for name, home in ((package.__name__, Path(package.__file__).parent) for package in (penet, data_modules))
    for path in home.rglob("*.py")
    if path != Path(penet.__file__)  # which only offers names on demand
}


def imports(path):
    """Those inside functions too."""
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom):
            names = (f"{node.module}.{alias.name}" for alias in node.names)
            yield from (name if name in FILES else node.module for name in names)


GRAPH = {name: set(imports(path)) & FILES.keys() for name, path in FILES.items()}


def test_no_module_is_in_a_cycle():
    assert len(list(graphlib.TopologicalSorter(GRAPH).static_order())) == len(FILES) > 100


def test_packages_import_only_those_below_them():
    height = {package: row for row, packages in enumerate(LAYERS) for package in packages}
    edges = {(name.split(".")[1], used.split(".")[1]) for name, own in GRAPH.items() for used in own}
    assert [(user, used) for user, used in edges if user != used and height[used] >= height[user]] == []
    assert ("data_modules", "models") not in edges


@pytest.mark.parametrize(
    ("code", "absent"),
    [
        ("import penet.commands.labels, penet.commands.locate, penet.commands.evaluate; penet.Detector", "torch"),
        ("import penet.models.checkpoint", "lightning"),
        ("from penet.models import FPEN; import penet.data_modules; penet.Recipe.preset(); penet.Detector", "hydra"),
    ],
)
def test_heavy_libraries_are_loaded_only_where_needed(code, absent):
    subprocess.run(
        [sys.executable, "-c", f"import sys, penet; {code}; assert {absent!r} not in sys.modules"], check=True
    )
