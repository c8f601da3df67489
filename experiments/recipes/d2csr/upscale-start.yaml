# The first of three runs that make upscale-x2. Run it in a folder that holds the datasets of docs/models.md.
network: {scale: 2, width: 32, blocks: 1, reduction: 4, blend_width: 8, direct: true}
start: identity
datasets:
  - {path: train/photos, weight: 84}
  - {path: photos, weight: 25}
val_data: builtin
degradation:
  - jpeg: {quality: 35..95, subsampling: ["4:2:0", "4:2:0", "4:4:4"], shift: true, probability: 0.3}
val_degradation: [unchanged]
augment: true
end_to_end: true
losses: {log-mse: 1}
steps: 8000
phases:
  - {length: 7000, patch: 24, batch: 8}
  - {length: 1000, patch: 40, batch: 4}
optimizer: soap-factored
lr: 2e-3
clip_norm: 1
schedule: {kind: polynomial, power: 1, warmup: 50, hold: 1500}
validate_every: 1000
val_crop: 576
checkpoint_every: 250
image_zoom: 2
