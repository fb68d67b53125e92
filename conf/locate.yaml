# Join detections across photos, and put each object once on a map.
defaults:
  - /georeference@_here_
  - /marks@_here_
  - _self_

detections: ??? # detections.json from `penet predict`, or its folder
cloud: null # the survey's point cloud, to put feet on the ground and reject what floats
terrain: null # a raster of the ground's heights (a DTM or DSM), where there is no cloud
objects: null # a register of known objects to compare with
images: null # the photos' folder, for the report; by default where the detections say
orthophoto: null # a map to show behind the objects in the report
min_score: null # weaker detections are left out; by default 0.7 of the detector's own threshold for their class
least_views: null # photos that must show an object, where that many have it in frame; by default 3, or 2 of 4 on known ground
tolerance: 2.0 # metres between an object and its mark in the register
formats: null # of the objects' file, between commas: gpkg, geojson, csv, kml and shp; by default all that the CRS allows
out: null # output folder; by default a new one under runs/
