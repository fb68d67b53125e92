size: null # metres across a point's object on an orthophoto with no cloud; or by class, as in car:4.5,tree:6
size_field: size # the field that holds that size; where it is filled, it comes first
area: auto # where every object is marked: a layer of polygons, `all` of the orthophoto, or auto for the marks' surroundings
tile: 1024 # the most pixels on a side of an orthophoto's tile, unless the objects need more
