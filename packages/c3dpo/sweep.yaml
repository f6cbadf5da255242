# Set the paths below, then: wandb sweep --project accelvision-c3dpo sweep.yaml
# Each trial trains in runs/c3dpo-sweep/trial-ID.
program: c3dpo.train
command: [accelerate, launch, -m, "${program}", "${args}"]
method: bayes
metric: {name: val/hidden_error, goal: minimize}
parameters:
  preset: {value: quick}
  output: {value: runs/c3dpo-sweep}
  data: {value: keypoints.json}
  optimizer.lr: {distribution: log_uniform_values, min: 0.001, max: 0.01}
  augment.occlusion: {min: 0.2, max: 0.6}
  network.width: {values: [256, 512]}
