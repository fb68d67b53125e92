"""A user's own class hierarchy: a YAML file with a line for each parent, such as `vehicles: [car, van]`."""

from pathlib import Path

import yaml
from pydantic import TypeAdapter

from penet.core.errors import UserError, reading, repeats, some
from penet.core.taxonomy import Taxonomy
from penet.datasets.joint import with_general_classes


def apply_hierarchy(path: Path, taxonomy: Taxonomy) -> Taxonomy:
    with reading(path, "a class hierarchy, with lines such as `vehicles: [car, van]`", yaml.YAMLError):
        content = yaml.load(path.read_text(encoding="utf-8-sig"), yaml.BaseLoader)  # every name stays text
        families = TypeAdapter(dict[str, list[str]]).validate_python(content)
    pairs = [(child.strip().casefold(), parent) for parent, children in families.items() for child in children]
    if repeated := repeats(child for child, _ in pairs):
        raise UserError(f"{path} lists {some(repeated)} more than once. A class has one parent.")
    if unknown := sorted(dict(pairs).keys() - {name.casefold() for name in taxonomy.names}):
        raise UserError(f"{path} lists {some(unknown)}, but the classes are {some(list(taxonomy.names), 20)}.")
    return with_general_classes(taxonomy.under(dict(pairs)))
