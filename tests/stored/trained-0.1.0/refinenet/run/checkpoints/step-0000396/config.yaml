format: 1
task: refinenet
preset: demo
data: data
val_data: null
columns: []
val_fraction: 0.25
skip_bad: false
output: run
steps: 400
epochs: null
batch_size: null
micro_batch_size: null
clip_norm: null
ema: 0.95
sync_bn: false
seed: 3
device: cpu
precision: auto
threads: 1
workers: 0
deterministic: false
fast: true
compile: false
log_every: 99
eval_every: 396
save_every: 396
keep: 1
keep_every: null
init: null
resume_from: null
wandb:
  mode: disabled
  project: null
  entity: null
  name: null
  artifact: false
num_classes: null
ignore_label: 255
classes: null
label_map: []
val_root: null
size: 0
encoder:
  name: tiny
  pretrained: false
  weights: null
  frozen_levels: 0
  mean: null
  std: null
decoder:
  arch: compact
  width: 8
  dropout: 0.5
  pool_at_stride_4: true
encoder_optimizer:
  algorithm: adamw
  lr: 0.02
  momentum: 0.9
  weight_decay: 0.01
  schedule: linear
  gamma: 0.5
  warmup: 0.03
decoder_optimizer:
  algorithm: adamw
  lr: 0.02
  momentum: 0.9
  weight_decay: 0.01
  schedule: linear
  gamma: 0.5
  warmup: 0.03
stages:
  epochs: 12
  data: null
  root: null
  subset: all
  batch_size: 8
  crop_size: 48
  shorter_side: 48
  low_scale: 0.75
  high_scale: 1.3
  batch_norm: train
  clip_norm: 0.0
augment:
  recipe: densetorch
  scale_chance: 0.6
  flip: true
  colour: 0.1
  rare_chance: 0.0
loss:
  class_weights: []
  balance: 0.2
  hard_pixels: 1.0
  dice: 1.0
score:
  scales:
  - 1.0
  flip: false
