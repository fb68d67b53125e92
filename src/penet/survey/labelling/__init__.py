"""From marks on a map to boxes in the photos."""
