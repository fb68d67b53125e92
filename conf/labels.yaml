# Turn marks on a map into boxes: in an orthophoto's tiles, or in every photo by way of the point cloud.
defaults:
  - /survey@_here_
  - /orthomosaic@_here_
  - /split@_here_
  - _self_

cameras: null
cloud: null
images: null
orthophoto: null # a GeoTIFF, or an image with a world file, whose tiles are labelled. It needs no cameras or cloud
formats: coco,yolo,voc # the layouts to write for other tools, besides annotations.json; null for none
out: null # output folder; by default a new one under runs/
