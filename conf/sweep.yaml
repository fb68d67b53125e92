# Search for good settings, through W&B or on this machine. Any other setting goes to every trial.
file: fpen # a sweep file, or the name of one in conf/sweeps: cpen, fpen or inference
trials: null # how many to run here; by default the file's run_cap
via: auto # wandb if you are logged in, else local
seed: 0 # of the local search
out: null # output folder; by default a new one under runs/. An earlier local sweep's folder resumes it
