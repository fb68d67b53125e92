"""`penet export`."""

from pathlib import Path

from penet.core.errors import UserError, require_path
from penet.core.output import OutputFolder
from penet.core.provenance import provenance
from penet.core.settings import Frozen, UserPath
from penet.core.terminal import console
from penet.detection.recipe import NetworkName


class Settings(Frozen):
    fpen: UserPath
    cpen: UserPath | None
    out: UserPath | None


def run(settings: Settings, out: OutputFolder) -> None:
    from penet.inference import bundle, loading

    models = []
    paths: dict[NetworkName, Path | None] = {"fpen": settings.fpen, "cpen": settings.cpen}
    for name, path in ((name, path) for name, path in paths.items() if path):
        require_path(path, name)
        if (model := loading.exported(path, name)) is None:
            raise UserError(f"The backbone of {name}={path} cannot be exported. Predict from the checkpoint itself.")
        models.append(model)
    bundle.write(file := out.create() / "detector.penet", models, provenance("export", settings))
    console.print(f"Bundle: {file}\nUse it as in: penet predict fpen={file} source=photos")
