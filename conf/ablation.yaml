# Measure what CPEN, the hierarchical loss and MRM each add. Any other setting goes to every training run.
minutes: 10 # for each training run
steps: null # in place of minutes
seeds: 2 # runs of each row
jobs: 1 # training runs at a time; with minutes, more than one makes the budgets unequal
out: null # output folder; by default a new one under runs/. An earlier run's folder resumes it
