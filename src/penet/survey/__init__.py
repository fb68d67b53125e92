"""From a photogrammetric survey and its marks to boxes in the photos. No torch."""
