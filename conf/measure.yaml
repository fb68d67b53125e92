# Predict on a data set's images, and log AP and speed to W&B.
defaults:
  - data: visdrone
  - logger: wandb
  - /detector@_here_
  - _self_

split: val # train, val, test or all
out: null # output folder; by default a new one under runs/
