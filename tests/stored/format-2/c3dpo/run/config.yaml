format: 2
task: c3dpo
preset: paper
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
min_confidence: 0.5
zeros: auto
image_size: null
min_points: 1
skeleton: null
labels_3d: false
settle_mirror: true
protocol: null
network:
  width: 16
  blocks: 1
  basis: 4
  rotation: vector
  init_std: 0.01
  separate_views: true
  freeze_bn: true
canonical:
  use: true
  width: 8
  blocks: 1
  samples: 2
  angle: 0.0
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
  turn: false
  turn_angle: 0.3925
  equivariance: false
  equivariance_angle: 0.3925
  occlusion: 0.4
  occluded_share: 0.7
  noise: 0.01
loss:
  reprojection: 1.0
  canonicalization: 1.0
  rigidity: 0.0
  compactness: 0.0
  depth: 1.0
  huber: 0.01
  average: points
optimizer:
  kind: sgd
  lr: 0.001
  momentum: 0.9
  betas:
  - 0.9
  - 0.999
  weight_decay: 0.0005
schedule:
  policy: multistep
  epochs: 90
  rigid_epochs: 0
  rigid_steps: 0
  milestones:
  - 60
  - 80
  gamma: 0.1
  epoch_samples: null
regressor:
  use: false
  width: 256
  blocks: 6
  epochs: 900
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
