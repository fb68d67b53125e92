# Detect objects in a photo or a folder of photos.
source: ??? # a photo, or a folder, which is searched with its sub-folders
fpen: ??? # FPEN's checkpoint
cpen: null # CPEN's checkpoint; without it FPEN looks everywhere
min_score: 0.05 # the least score of a detection; scoring needs it low
chip_score: 0.15 # the least score of a chip; raise it for fewer chips
chip_overlap: 0.8 # a chip is dropped when better ones cover more than this share of it
out: null # output folder; by default a new one under runs/
