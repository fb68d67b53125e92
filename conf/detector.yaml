fpen: ??? # FPEN's checkpoint, or a bundle from `penet export`
cpen: null # CPEN's checkpoint; without it, or one in the bundle, FPEN looks everywhere
preset: balanced # or fast: FPEN looks less closely, at fewer chips; or accurate: it looks four times
min_score: null # the least score of a detection, which scoring needs low; by default 0.05, or 0.01 if accurate
classes: null # keep only these, as in car,van; by default all
show_score: null # from which a box is counted and shown: 0.3, or car:0.4,bus:0.2; by default each class's from validation
chip_score: null # the least score of a chip, halved for large objects; raise it for less work. By default CPEN's own
chip_overlap: 0.8 # chips of fixed size, or under most_chips, are dropped if better ones cover more than this share
most_chips: null # the most chips in a photo; by default as many as the scene needs, or as recipe.most_chips had
closer: null # a factor on the size at which both networks see photos; by default found for each. It replaces fast's 0.7
precision: int8 # on a CPU, where training found it safe, else half; or half, or full
runtime: auto # torch on a GPU and openvino on a CPU
