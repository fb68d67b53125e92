# Join detections across photos, and put each object once on a map.
defaults:
  - /georeference@_here_
  - /marks@_here_
  - _self_

detections: ??? # detections.json from `penet predict`, or its folder
cloud: null # the survey's point cloud, to put feet on the ground and reject what floats
objects: null # a register of known objects to compare with
images: null # the photos' folder, for the report; by default where the detections say
min_score: null # weaker detections are left out; by default 0.7 of the detector's own threshold
least_views: 3 # photos that must show an object, where that many have it in frame
tolerance: 2.0 # metres between an object and its mark in the register
formats: gpkg,geojson,csv # of the objects' file
out: null # output folder; by default a new one under runs/
