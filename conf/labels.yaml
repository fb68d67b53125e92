# Turn marks on a map into boxes in every photo, by way of the point cloud.
defaults:
  - /survey@_here_
  - /split@_here_
  - _self_

formats: coco,yolo,voc # the layouts to write for other tools, besides annotations.json; null for none
orthophoto: null # a GeoTIFF, or an image with a world file, whose tiles are labelled too
tile: 1024 # the most pixels on a side of such a tile
out: null # output folder; by default a new one under runs/
