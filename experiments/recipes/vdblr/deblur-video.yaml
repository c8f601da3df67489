# A bundled model. Run it in a folder that holds the datasets of its card, docs/models.md.
network: {units: 3, width: 32, blocks: 1, radius: 0, align: true}
start: identity
datasets:
  - {path: train/video_pairs, weight: 20}
  - {path: train/video_pairs, weight: 24, downscale: [2, 3, 4]}
  - {path: train/video_pairs/sharp, weight: 8, downscale: [2, 3]}
  - {path: train/videos, weight: 14, downscale: [2]}
  - {path: train/photos, weight: 27}
  - {path: photos, weight: 7}
val_data: builtin
steps: 4000
batch: 8
frames: 7
patch: 80
augment: true
shake:
  min_speed: 1
  max_speed: 24
  speed_skew: 1.5
  min_exposure: 0.55
  tremor: 0.4
  drift: 1
  rotation: 0.3
  depth: 0.3
  objects: 0.6
  still: 0.06
  sharp: 0.06
  gammas: [1, 1, 2.2, 2.2, 3]
  noise: 1.5
  compression: 0.15
  own_motion: true
loss: log-mse
side_loss: false
motion_loss: false
optimizer: soap
lr: 6e-4  # at twice this, channels die and the deep layers fall silent
clip_norm: 1
schedule: {kind: polynomial, power: 1, warmup: 20, hold: 900}
validate_every: 500
val_crop: 256
checkpoint_every: 100
log_images_every: 200
image_zoom: 2
