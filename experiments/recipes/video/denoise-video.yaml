# A bundled model. Give it `--init` with the last model of a run of denoise-video-start.
# Repeat its `lr` as `--lr`, since `--init` otherwise lowers it to suit fine-tuning.
base: denoise-video-start
seed: 1
monochrome: 0.08
steps: 11000
phases:
  - {name: short clips, length: 5800, batch: 5, frames: 5, patch: 56}
  - {name: longer clips, length: 4000, batch: 4, frames: 7, patch: 64}
  - {name: long clips, length: 1200, batch: 3, frames: 14, patch: 64}
lr: 1.5e-3
schedule: {warmup: 100, hold: 1500}
