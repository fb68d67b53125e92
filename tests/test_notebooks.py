from pathlib import Path

import nbclient
import nbformat
import pytest

NOTEBOOKS = sorted((Path(__file__).parents[1] / "notebooks").glob("*.ipynb"))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("notebooks")


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_notebook_is_stored_clean_and_draws_its_pictures(path, tiny, folder):
    notebook = nbformat.read(path, 4)
    code = [cell for cell in notebook.cells if cell.cell_type == "code"]
    assert not any(cell.outputs or cell.execution_count for cell in code)
    for cell in code:
        if cell.source.startswith("training = "):
            cell.source = f"training = {[*tiny, 'steps=3', 'logger.mode=disabled']}"
        if cell.source.startswith("recipe, steps = "):
            changes = dict(word.removeprefix("recipe.").split("=") for word in tiny)
            cell.source = f"recipe, steps = Recipe.preset(hierarchy=True, **{changes}), 3"
    nbclient.execute(notebook, cwd=folder, timeout=300)
    assert any("image/png" in output.get("data", {}) for cell in code for output in cell.outputs)
