# A bundled model. Give it `--init` with the last model of a run of upscale-video-start-x4.
# Repeat its `lr` as `--lr`, since `--init` otherwise lowers it to suit fine-tuning.
base: upscale-video-start-x4
seed: 1
monochrome: 0.08
steps: 6000
phases:
  - {name: short clips, length: 4200, batch: 3, frames: 7}
  - {name: longer clips, length: 1800, batch: 2, frames: 14, patch: 32}
camera: {still: 0.1}
lr: 2e-3
schedule: {warmup: 100, hold: 1200}
