# The first of two runs that make deblur. Run it in a folder with the datasets of docs/models.md, and give it --cache.
network: {architecture: gated-srn, width: 32, blocks: 1, scales: 2}
start: identity
# No real pairs: their tone curve teaches a network to darken all blur.
datasets:
  - {path: train/video_pairs/sharp, weight: 30, downscale: [1, 2]}
  - {path: train/photos, weight: 56}
  - {path: photos, weight: 14}
val_data: builtin
shake:
  min_speed: 1
  max_speed: 32
  speed_skew: 1.3
  min_exposure: 1
  tremor: 0.3
  drift: 1
  rotation: 0.3
  depth: 0.3
  objects: 0.25
  still: 0.03
  sharp: 0.03
  gammas: [1, 1, 1, 2.2, 2.2]
  noise: 1.5
  compression: 0.15
  val_speed: 12
noise: 0
saturation: 0
augment: true
magnify: 0.1
natural_colours: true
loss: log-mse
steps: 7000
batch: 5
patch: 96
optimizer: soap-factored
lr: 1.6e-3
clip_norm: 10
schedule: {kind: polynomial, power: 1, warmup: 100, hold: 4000, final_lr: 1.2308e-3}
validate_every: 1000
val_crop: 576
checkpoint_every: 250
image_zoom: 2
