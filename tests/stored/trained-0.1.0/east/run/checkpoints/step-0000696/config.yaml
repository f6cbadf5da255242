format: 1
task: east
preset: demo
data: data
val_data: null
columns: []
val_fraction: 0.25
skip_bad: false
output: run
steps: 700
epochs: null
batch_size: 6
micro_batch_size: null
clip_norm: 5.0
ema: 0.9
sync_bn: false
seed: 3
device: cpu
precision: auto
threads: 1
workers: 0
deterministic: false
fast: true
compile: false
log_every: 174
eval_every: 696
save_every: 696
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
sizes:
- 128
size: null
stage_epochs: 60
optimizer: adamw
lr: 0.01
weight_decay: 0.05
schedule: cosine
warmup: 0.04
tune_thresholds: true
network:
  encoder: vgg
  pretrained: false
  weights: null
  levels: 3
  width: 0.07
  freeze_stem: false
  freeze_bn: false
resize:
  mode: fit
  scale: null
  text_height: 22.0
  resampling: bilinear
augment:
  crop: 96
  on_text: 0.8
  zoom: 1.15
  stretch: 1.0
  rotation: 0.0
  rotated: 0.3
  colour: 0.7
labels:
  shrink: 0.25
  end_length: 0.8
  favour_small: true
  as_original: false
loss:
  kind: logits
  inside: 6.0
  code: 0.5
  offsets: 1.0
decode:
  pixel_threshold: 0.5
  side_threshold: 0.9
  end_threshold: 0.1
  min_confidence: 0.7
  recover: true
  split: true
