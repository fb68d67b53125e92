"""The names of a layer's fields."""

LONGEST = 10  # characters in the name of a Shapefile's field
_ABBREVIATIONS = {"footprint_": "fp_", "register_": "reg_"}


def short_name(name: str) -> str:
    """What a field is called in a Shapefile. Cutting alone would give the footprint's three fields one name."""
    for word, short in _ABBREVIATIONS.items():
        if len(name) > LONGEST:
            name = name.replace(word, short)
    return name[:LONGEST]
