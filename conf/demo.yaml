# Simulate, label, train, predict, score and map, in about five minutes.
defaults:
  - recipe: fast
  - _self_

minutes: 4 # training time for both networks together
length: 480 # metres of track to train on; half as much again is simulated for scoring
seed: 0 # of the simulated track
out: null # output folder; by default a new one under runs/
