# The first of two runs that make deblur. Run it in a folder with the datasets of docs/models.md, and give it --cache.
network: {architecture: msresnet, width: 32, blocks: 4, scales: 3, pixel_range: 1, tapered: true}
start: identity
datasets:
  - {path: train/video_pairs, weight: 20, downscale: [1, 2]}
  - {path: train/video_pairs/sharp, weight: 20}
  - {path: train/photos, weight: 46}
  - {path: photos, weight: 14}
val_data: builtin
shake: {min_speed: 0, max_speed: 22, min_exposure: 1, tremor: 0.25, gammas: [1, 1, 1, 2.2], noise: 1.5, compression: 0.15, val_speed: 12}
noise: 0
saturation: 0
augment: true
loss: rmse
steps: 17000
phases:
  - {length: 15200, patch: 96, batch: 6}
  - {length: 1800, patch: 160, batch: 3}
optimizer: soap-factored
lr: 1e-3
clip_norm: 1
schedule: {kind: polynomial, power: 1, warmup: 100, hold: 5000}
validate_every: 1000
val_crop: 576
checkpoint_every: 250
image_zoom: 2
