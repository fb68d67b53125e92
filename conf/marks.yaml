class_field: class # the field that holds a mark's class; `layer` is the layer's or KML folder's name
id_field: id # the field that holds its id; marks with none are numbered
layers: null # the layers that hold marks, between commas; by default all
