format: 2
task: refinenet
preset: demo
data: data
val_data: null
columns: []
val_fraction: 0.1
max_samples: null
max_val_samples: null
data_version: 2
skip_bad: false
output: run
steps: 6
epochs: null
minutes: null
batch_size: 4
micro_batch_size: null
clip_norm: null
ema: null
sync_bn: false
seed: 0
device: cpu
precision: auto
threads: 1
workers: null
deterministic: false
fast: true
compile: false
log_every: 1
eval_every: 3
patience: null
save_every: 2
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
value_range: null
bands: null
num_classes: null
ignore_label: 255
classes: null
label_map: []
palette: auto
val_root: null
size: 0
encoder:
  name: tiny
  pretrained: false
  weights: null
  frozen_levels: 0
  cache_gib: 4.0
  mean: null
  std: null
decoder:
  arch: light
  width: 4
  dropout: 0.0
  pool_at_stride_4: true
  patch_stride: 16
encoder_optimizer:
  algorithm: adamw
  lr: 0.005
  momentum: 0.9
  weight_decay: 0.01
  schedule: linear
  gamma: 0.5
  factors: []
  warmup: 0.03
decoder_optimizer:
  algorithm: adamw
  lr: 0.005
  momentum: 0.9
  weight_decay: 0.01
  schedule: linear
  gamma: 0.5
  factors: []
  warmup: 0.03
stages:
  epochs:
  - 1
  - 1
  data: null
  root: null
  subset: all
  batch_size: 2
  crop_size:
  - 40
  - 48
  shorter_side: 32
  low_scale: 0.75
  high_scale: 1.3
  batch_norm: frozen
  clip_norm: 0.0
augment:
  recipe: densetorch
  scale_chance: 0.6
  flip: true
  colour: 0.1
  vertical_flip: false
  rotation: 0.0
  blur: 0.0
  noise: 0.0
  views: 0
  rare_chance: 0.0
loss:
  class_weights: []
  balance: 0.2
  hard_pixels: 1.0
  dice: 0.0
score:
  scales:
  - 1.0
  flip: false
