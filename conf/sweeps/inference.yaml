# Accuracy against time: plot val/AP over val/milliseconds.
name: inference
method: grid
run_cap: 24
metric: { name: val/AP, goal: maximize }
program: penet
command: ["${env}", "${program}", measure, "${args_no_hyphens}"]
parameters:
  fpen: { value: runs/fpen/best.ckpt }
  cpen: { value: runs/cpen/best.ckpt }
  most_chips: { values: [10, 25, 50, 200] }
  chip_overlap: { values: [0.5, 0.8, 0.95] }
  chip_score: { values: [0.15, 0.3] }
