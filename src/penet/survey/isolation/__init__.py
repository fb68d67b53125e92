"""From the points around a mark to the points of its object, by `auto` or by the `paper` method."""
