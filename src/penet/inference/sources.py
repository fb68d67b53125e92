"""What `source=` may name."""

from pathlib import Path

from penet.core.errors import UserError
from penet.core.images import find_images


def list_photos(source: Path) -> tuple[Path, dict[str, Path]]:
    """The image folder, and each photo by its name relative to it."""
    if source.is_dir():
        return source, find_images(source)
    if not source.exists():
        raise UserError(f"source={source} does not exist. Give a photo or a folder of photos.")
    return source.parent, {source.name: source}
