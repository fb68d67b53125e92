# Write a simulated railway survey with its true boxes.
seed: 0 # another seed is another stretch of track
length: 240 # metres of track
step: 12 # metres between photos on each of the five strips
width: 1368 # of a photo, in pixels; the camera's full size is 5472
density: 60 # cloud points a square metre
noise: 0.02 # the cloud's error in metres, as a standard deviation
cluttered: false # add sagging wires with droppers, feeders, and a tree and a bush at every support
lamps: false # add a street beside the track, with lamps, signal masts and utility poles, all of class pole
out: null # output folder; by default a new one under runs/
