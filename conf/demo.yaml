# Simulate, label, train, predict and score, in about seven minutes.
minutes: 5 # training time for both networks together
length: 480 # metres of track to train on; half as much again is simulated for scoring
backbone: resnet18.a1_in1k # any timm model
pretrained: true # download the backbone's weights; false needs no network, and scores less
seed: 0 # of the simulated track
out: null # output folder; by default a new one under runs/
