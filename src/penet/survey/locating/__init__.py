"""From detections in many photos to each object once, on the map."""
