# Write one file that predicts without torch.
fpen: ??? # FPEN's checkpoint
cpen: null # CPEN's checkpoint
out: null # output folder, for detector.penet; by default a new one under runs/
