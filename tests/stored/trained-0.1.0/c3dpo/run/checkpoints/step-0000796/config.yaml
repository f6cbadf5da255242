format: 1
task: c3dpo
preset: demo
data: data
val_data: null
columns: []
val_fraction: 0.25
skip_bad: false
output: run
steps: 800
epochs: null
batch_size: 64
micro_batch_size: null
clip_norm: null
ema: null
sync_bn: false
seed: 3
device: cpu
precision: auto
threads: 1
workers: 0
deterministic: false
fast: true
compile: false
log_every: 199
eval_every: 796
save_every: 796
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
min_confidence: 0.5
min_points: 3
skeleton: null
max_samples: null
max_val_samples: null
protocol: null
network:
  width: 32
  blocks: 1
  basis: 4
  rotation: axes
  init_std: 0.01
  separate_views: false
  freeze_bn: false
canonical:
  use: true
  width: 16
  blocks: 1
  samples: 1
  angle: 3.141592653589793
normalize:
  center: mean
  root: 0
  scale: auto
  radius: 1.0
  rescale: 1.0
camera:
  projection: orthographic
  intrinsics: null
  fit_translation: true
  translation: false
  flat_translation: false
  scale: false
  depth_offset: 0.0
  min_depth: 0.1
  keep_visible: true
augment:
  turn: true
  turn_angle: 0.3925
  equivariance: true
  equivariance_angle: 0.3925
  occlusion: 0.4
  occluded_share: 0.7
  noise: 0.0
loss:
  reprojection: 1.0
  canonicalization: 0.5
  rigidity: 3.0
  compactness: 0.05
  huber: 0.01
  average: points
optimizer:
  kind: adamw
  lr: 0.003
  momentum: 0.9
  betas:
  - 0.9
  - 0.999
  weight_decay: 0.02
schedule:
  policy: linear
  epochs: 90
  rigid_epochs: 10
  milestones:
  - 60
  - 80
  gamma: 0.1
  epoch_samples: 1249280
