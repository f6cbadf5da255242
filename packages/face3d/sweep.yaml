# Set the paths below, then: wandb sweep --project accelvision-face3d sweep.yaml
# Each trial trains in runs/face3d-sweep/trial-ID.
program: face3d.train
command: [accelerate, launch, -m, "${program}", "${args}"]
method: bayes
metric: {name: val/landmark_error, goal: minimize}
parameters:
  preset: {value: quick}
  output: {value: runs/face3d-sweep}
  data: {value: data}
  face_model: {value: face.safetensors}
  lr: {distribution: log_uniform_values, min: 0.0003, max: 0.003}
  augment.exposure: {min: 0.0, max: 0.3}
  network.levels: {values: [3, 4]}
