height_field: height # the field with an object's height in metres, used where the cloud lacks the object; 0 is flat
width_field: width # the field with the width in metres to which such an object's point is widened
height: null # for marks with no height of their own: a number, or one for each class, as in sapling:2,manhole:0
width: null # the same for widths; by default that of the hole in the cloud, or else 1 m
