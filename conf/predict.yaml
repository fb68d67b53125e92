# Detect objects in photos, videos or orthomosaics.
defaults:
  - /detector@_here_
  - _self_

source: ??? # a photo, video or GeoTIFF; a folder, with its sub-folders; or a pattern such as 'flights/**/*.jpg'
formats: auto # besides detections.json: yolo, csv, pictures, gpkg, geojson, kml, shp, visdrone, uavdt; auto is gpkg, kml and shp for a map
zones: null # a layer of polygons, by which a map's objects are counted
zone_field: null # the field that names a zone; by default zone, name, or another that tells them apart
every: 1 # take one frame in this many of a video
out: null # output folder; by default a new one under runs/. An earlier run's folder resumes it
