defaults:
  - fast
  - _self_

backbone: resnet50.a1_in1k # ours: the paper names none
depth: 32 # ours
width: 64 # ours
freeze_stem: false # ours
epochs: 200 # the paper's
batch_size: 16 # ours
optimizer: adamw # ours: Adam, as there is no weight decay
learning_rate: 0.000125 # the paper's
weight_decay: 0 # ours
warmup: 0 # the paper's
schedule: steps # the paper's: epochs 90 and 120
averaging: 0 # the paper's
heat_loss: focal # the paper's
box_loss: l1 # the paper's
box_weight: 0.1 # the paper's
hierarchy: true # the paper's
balance: 0 # the paper's
mrm: true # the paper's
zoom: 1 # ours
overview: 512 # ours
chip: 512 # ours
crop: 512 # ours
cluster: null # the paper's
most_chips: paper # the paper's
most_in_chip: 100 # the paper's
most_objects: 500 # the paper's
