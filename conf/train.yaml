# Train CPEN, which finds clusters, or FPEN, which finds objects.
defaults:
  - data: visdrone
  - recipe: fast
  - trainer: default
  - logger: wandb
  - _self_

network: ???
minutes: null # fit the whole schedule into this time; without it or steps, recipe.epochs sets the length
steps: null # fit it into this many steps, which is repeatable
devices: null # processes, one a GPU; by default every GPU, or one on a CPU
seed: 0 # for the first weights, the crops and their augmentation
out: null # output folder; by default a new one under runs/. An earlier run's folder resumes it
