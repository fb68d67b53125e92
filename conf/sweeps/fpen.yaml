name: fpen
method: bayes
run_cap: 20
metric: { name: val/AP, goal: maximize }
# Values travel as arguments, which Lightning hands on to every rank.
program: penet
command: ["${env}", "${program}", train, fpen, "${args_no_hyphens}"]
parameters:
  minutes: { value: 15 }
  recipe.learning_rate: { distribution: log_uniform_values, min: 0.001, max: 0.012 }
  recipe.weight_decay: { distribution: log_uniform_values, min: 0.01, max: 0.3 }
  recipe.box_weight: { distribution: uniform, min: 2.0, max: 8.0 }
  recipe.balance: { distribution: uniform, min: 0.2, max: 0.9 }
  recipe.closer: { values: [0.85, 1.0, 1.25] }
  recipe.mrm: { values: [false, true] }
