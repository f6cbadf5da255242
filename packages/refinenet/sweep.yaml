# Set the paths below, then: wandb sweep --project accelvision-refinenet sweep.yaml
# Each trial trains in runs/refinenet-sweep/trial-ID.
program: refinenet.train
command: [accelerate, launch, -m, "${program}", "${args}"]
method: bayes
metric: {name: val/mean_iou, goal: maximize}
parameters:
  preset: {value: quick}
  output: {value: runs/refinenet-sweep}
  data: {value: data}
  encoder_optimizer.lr: {distribution: log_uniform_values, min: 0.0003, max: 0.004}
  decoder_optimizer.lr: {distribution: log_uniform_values, min: 0.001, max: 0.01}
  loss.dice: {values: [0.0, 1.0]}
