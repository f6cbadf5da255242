format: 2
task: c3dpo
preset: best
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
minutes: 10.0
batch_size: 4
micro_batch_size: null
clip_norm: 1.0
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
min_confidence: 0.5
zeros: auto
image_size: null
min_points: 3
skeleton: null
labels_3d: false
settle_mirror: true
protocol: null
network:
  width: 16
  blocks: 1
  basis: 40
  rotation: axes
  init_std: 0.01
  separate_views: false
  freeze_bn: false
canonical:
  use: true
  width: 8
  blocks: 1
  samples: 1
  angle: 3.141592653589793
normalize:
  center: mean
  root: 0
  scale: sample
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
  depth: 1.0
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
  rigid_epochs: 2
  rigid_steps: 400
  milestones:
  - 60
  - 80
  gamma: 0.1
  epoch_samples: 1249280
regressor:
  use: true
  width: 32
  blocks: 1
  epochs: 60
  batch_size: 256
synthesis:
  neighbours: true
  max_shapes: null
  symmetry: true
  bone_lengths: 0.2
  joint_shift: 0.15
  limb_swap: 0.35
  swing: 0.5
  bend: 0.12
  orbit: 0.4
  tilt: 0.15
  perspective: 0.2
  noise: 0.04
