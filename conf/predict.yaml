# Detect objects in photos, videos or orthomosaics.
defaults:
  - /detector@_here_
  - _self_

source: ??? # a photo, video or GeoTIFF; a folder, with its sub-folders; or a pattern such as 'flights/**/*.jpg'
formats: auto # besides detections.json: yolo, csv, gpkg, geojson, pictures, visdrone, uavdt; auto is gpkg for a map
show_score: null # the least score in all but detections.json and submissions; by default the best one in validation
every: 1 # take one frame in this many of a video
out: null # output folder; by default a new one under runs/. An earlier run's folder resumes it
