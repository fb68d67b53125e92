backbone: resnet18.a1_in1k # any timm model
pretrained: true # start from the backbone's published weights, downloaded on first use
weights: null # a file with those weights, for a machine with no network
depth: 16 # the coarsest stride taken from the backbone
width: 48 # channels of the neck and head
freeze_stem: true # leave a pretrained backbone's first layer as it is
epochs: 12 # passes over the training pixels, unless minutes or steps is given
batch_size: 8 # crops a step on each device
learning_rate: 0.003 # AdamW's, at its peak
weight_decay: 0.05 # AdamW's
warmup: 0.04 # share of the schedule over which the learning rate rises
averaging: 0.99 # decay of the weights' moving average; 0 turns it off
heat_loss: quality # quality: scores predict how good a box is; focal: the paper's equation 1
box_weight: 2.0 # weight of the GIoU loss against the heat-map loss
hierarchy: true # learn a heat map for each parent class too
balance: 0.5 # 0 aims crops at all objects alike, 1 at all classes alike
zoom_jitter: 1.25 # crops are up to this factor closer or further
zoom: null # network pixels for each photo pixel; by default from the training boxes
chip: null # a chip's side in network pixels; by default from the training boxes
merge_share: 0.8 # NMM's tau: the share of a box that must lie in a chip
