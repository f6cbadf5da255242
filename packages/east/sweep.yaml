# Set the paths below, then: wandb sweep --project accelvision-east sweep.yaml
# Each trial trains in runs/east-sweep/trial-ID.
program: east.train
command: [accelerate, launch, -m, "${program}", "${args}"]
method: bayes
metric: {name: val/f, goal: maximize}
parameters:
  preset: {value: quick}
  output: {value: runs/east-sweep}
  data: {value: data}
  lr: {distribution: log_uniform_values, min: 0.0005, max: 0.004}
  augment.zoom: {min: 1.1, max: 1.6}
  labels.shrink: {values: [0.2, 0.25, 0.3]}
