# The first run of upscale-video-x4. All layers that fit start from the model for x2 (as in Lim et al., EDSR, 2017).
base: upscale-video-x2
network: {scale: 4}
init: upscale-video-x2
strict_init: false
degradation:
  - h264: {crf: 12..30, preset: [veryfast, medium], probability: 0.2}
val_degradation: [bicubic]
steps: 2600
patch: 28
phases:
  - {name: single frames, length: 250, batch: 12, frames: 1, patch: 24}
  - {name: short clips, length: 1750, batch: 3, frames: 6}
  - {name: longer clips, length: 600, batch: 2, frames: 12, patch: 32}
camera: {max_speed: 1.5}
lr: 3e-3
schedule: {hold: 900}
