# The first run of the bundled denoise-video. Start it in a folder that holds the datasets of its card, docs/models.md.
network: {name: fusion, arguments: {memory: 12, pass_levels: 1, fine_alignment: true}}
datasets:
  - {path: train/video_pairs/sharp, weight: 18, downscale: [1, 2, 3]}
  - {path: train/videos, weight: 30, downscale: [2]}
  - {path: train/photos, weight: 40}
  - {path: photos, weight: 12}
val_data: builtin
degradation:
  - one_of:
      - gaussian_noise: {sigma: 2..26, grey: 0.2, probability: 0.26}
      - grain: {sigma: 2.5..18, size: 0.3..1.3, colour: 0, probability: 0.14}
      - grain: {sigma: 2.5..20, size: 0.3..1.3, probability: 0.2}
      - camera_noise: {sigma: 4..40, smoothing: 0..1.2, probability: 0.28}
      - unchanged: {probability: 0.12}  # so that it leaves clean video alone
  - one_of:
      - h264: {crf: 15..25, preset: [veryfast, medium, medium], probability: 0.68}
      - h264: {crf: 26..34, preset: [veryfast, medium], probability: 0.14}
      - unchanged: {probability: 0.18}
val_degradation:
  - grain: {sigma: 6..10}
  - h264: {crf: 20}
steps: 11500
phases:
  # A network that gets its neighbours from the start learns to average them, and nothing else.
  - {name: single frames, length: 1500, batch: 12, frames: 1, patch: 48}
  - {name: short clips, length: 5900, batch: 5, frames: 4, patch: 56}
  - {name: longer clips, length: 3000, batch: 4, frames: 7, patch: 64}
  - {name: long clips, length: 1100, batch: 3, frames: 14, patch: 64}
camera: {max_speed: 6}
augment: true
natural_colours: true
magnify: 0.1
darken: 0.15
losses: {log-mse-yuv: 1}
optimizer: soap-factored
betas: [0.9, 0.98]
lr: 2e-3
clip_norm: 1
schedule: {kind: polynomial, power: 1, warmup: 30, hold: 2000}
validate_every: 1000
val_frames: 12
val_crop: 256
checkpoint_every: 250
log_images_every: 1000
image_zoom: 2
