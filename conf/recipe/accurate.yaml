defaults:
  - fast
  - _self_

backbone: resnet50.a1_in1k # a larger one
depth: 32 # with all its stages
width: 96 # and a wider neck
freeze_stage: false # only the first layer stays
epochs: 60 # several hours on the full VisDrone set
batch_size: 32 # crops
crop: 256 # with more context
learning_rate: 0.002 # for the longer schedule
averaging: 0.998 # likewise
zoom_jitter: 1.5 # against overfitting
closer: 1.4 # small objects get more pixels
mrm: true # rare classes get more examples
