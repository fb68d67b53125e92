defaults:
  - /georeference@_here_
  - /marks@_here_
  - /solids@_here_
  - _self_

cloud: ??? # a LAS, LAZ, COPC, PLY or E57 file, or a folder of tiles
objects: ??? # a vector layer or CSV table with a point or polygon for each object
images: null # the photos' folder; by default cameras=, where that is a folder of geotagged photos
method: auto # auto also removes wires and vegetation, and tests visibility; paper is the paper's steps alone
radius: 5.0 # metres around a point in which its object is sought; auto follows arms and roofs to three times that
edited: null # a folder of corrected objects: one cloud each, named after its mark's id
