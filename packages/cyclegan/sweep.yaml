# Set the paths below, then: wandb sweep --project accelvision-cyclegan sweep.yaml
# Each trial trains in runs/cyclegan-sweep/trial-ID.
program: cyclegan.train
command: [accelerate, launch, -m, "${program}", "${args}"]
method: bayes
metric: {name: val/kid, goal: minimize}
parameters:
  preset: {value: quick}
  output: {value: runs/cyclegan-sweep}
  data: {value: data}
  lr: {distribution: log_uniform_values, min: 0.0002, max: 0.002}
  loss.change: {min: 0.1, max: 1.0}
  generator.blocks: {values: [2, 4]}
