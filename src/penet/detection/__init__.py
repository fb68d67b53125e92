"""PENet's geometry: sizes, clusters, targets and fusion. No torch."""
