name: cpen
method: bayes
run_cap: 12
metric: { name: val/gain, goal: maximize }
program: penet
command: ["${env}", "${program}", train, cpen, "${args_no_hyphens}"]
parameters:
  minutes: { value: 3 }
  recipe.learning_rate: { distribution: log_uniform_values, min: 0.001, max: 0.012 }
  recipe.cluster: { values: [32, 64, 128] }
  recipe.merge_share: { distribution: uniform, min: 0.5, max: 1.0 }
  recipe.balance: { distribution: uniform, min: 0.0, max: 0.8 }
