backbone: resnet18.a1_in1k # any timm model
pretrained: true # start from the backbone's published weights, downloaded on first use
weights: null # a file with those weights, for a machine with no network
depth: 16 # the coarsest stride taken from the backbone
width: 48 # channels of the neck and head
freeze_stem: true # leave a pretrained backbone's first layer as it is
freeze_stage: true # with freeze_stem, also its layers at stride 4
epochs: 12 # passes over the training pixels, unless minutes or steps is given
batch_size: null # crops in a batch on each device; by default half a megapixel of them
accumulate: 1 # batches whose gradients make one step
optimizer: muon # muon, with AdamW for the head and the biases; or adamw, which with no weight decay is Adam
learning_rate: 0.0045 # at its peak
backbone_rate: 1.0 # a factor on that for the backbone
weight_decay: 0.05 # decoupled from the gradient
warmup: 0.04 # share of the schedule over which the learning rate rises
schedule: linear # then it falls linearly; or `steps`: to a tenth at 45% of the schedule, and again at 60%
averaging: 0.99 # decay of the weights' moving average; 0 turns it off
heat_loss: quality # quality: scores predict how good a box is; focal: the paper's equation 1
box_loss: giou # giou: from every cell near the centre; l1: CenterNet's size and offset, with its round bumps
box_weight: 4.0 # weight of the GIoU loss, or of the size loss, against the heat-map loss
hierarchy: null # learn a heat map for each parent class too; by default only with parents= or data=joint
balance: 0.5 # 0 aims crops at all objects alike, 1 at all classes alike
mrm: false # paste rare objects onto the road, for FPEN
pastes: 5 # how many into each image
zoom_jitter: 1.25 # crops are up to this factor closer or further
zoom: null # network pixels for each photo pixel; by default from the training boxes
closer: 1.0 # a factor on that default
overview: null # network pixels on the long side of the whole-image view; by default from the training boxes
chip: null # the side of a chip of fixed size, in network pixels; by default from the training boxes
crop: null # a training crop's side; by default from the training boxes
cluster: 64 # CPEN's chips are fitted to clusters of up to this side; null gives chips of fixed size
merge_share: 0.8 # NMM's tau: the share of a box that must lie in a chip
most_chips: null # the most chips in a photo; `paper` is 10, or 5 on UAVDT
most_in_chip: null # the most detections in one chip
most_objects: null # the most detections in a photo
