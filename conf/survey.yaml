cameras: ??? # the project or camera file of Pix4D, Metashape, ODM, OpenSfM, COLMAP or ContextCapture
cloud: ??? # a LAS, LAZ, COPC, PLY or E57 file, or a folder of tiles
objects: ??? # a vector layer or CSV table with a point or polygon for each object
images: ??? # the photos' folder
method: auto # auto also removes wires and vegetation, and tests visibility; paper is the paper's steps alone
radius: 5.0 # metres around a point in which its object is sought; auto widens it under a pylon
class_field: class # the field that holds a mark's class; `layer` is the layer's or KML folder's name
id_field: id # the field that holds its id; marks with none are numbered
layers: null # the layers that hold marks, between commas; by default all
cloud_crs: null # for a cloud that states none or a wrong one: EPSG:2263, say, or `feet` for a local frame in feet
height_offset: null # metres to add to the cameras' heights, where their datum is not the cloud's
edited: null # a folder of corrected objects: one cloud each, named after its mark's id
