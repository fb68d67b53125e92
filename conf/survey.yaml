cameras: ??? # Pix4D's params folder or a COLMAP model
cloud: ??? # a LAS or LAZ file in the cameras' coordinates, in metres
objects: ??? # a vector layer or CSV table with a point or polygon for each object
images: ??? # the photos' folder
method: auto # auto also removes wires and vegetation, and tests visibility; paper is the paper's steps alone
radius: 5.0 # metres around a point in which its object is sought
class_field: class # the field that holds a mark's class
id_field: id # the field that holds its id; marks with none are numbered
