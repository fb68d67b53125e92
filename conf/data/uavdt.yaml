name: uavdt
root: null # the folder that holds UAV-benchmark-M and UAV-benchmark-MOTD_v1.0
stride: 10 # training takes one frame in this many; scoring takes all
val_share: 0.2 # share of the 30 training sequences that is held out for validation
