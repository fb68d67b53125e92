# Train CPEN, which finds clusters; FPEN, which finds objects; or the road segmenter for MRM.
defaults:
  - data: visdrone
  - recipe: auto
  - trainer: default
  - logger: wandb
  - _self_

network: ???
minutes: null # fit the whole schedule into this time; without it or steps, recipe.epochs sets the length
steps: null # fit it into this many steps, which is repeatable
devices: null # processes on each machine, one a GPU; by default every GPU, or one on a CPU
init: null # a checkpoint to fine-tune; its classes may differ
keep_classes: false # with init, keep its classes that the new set lacks; they are not taught as background
rehearse: true # with init, mix in photos of the set that its run folder names; or false; or that set, as KIND:ROOT
parents: null # a YAML file with your own class hierarchy
masks: null # a folder of road masks: for MRM, which it turns on, or for the road segmenter to learn from
seed: 0 # for the first weights, the crops and their augmentation
out: null # output folder; by default a new one under runs/. An earlier run's folder resumes it
