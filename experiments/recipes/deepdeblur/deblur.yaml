# A bundled model. Give it `--init` with the last model of a run of deblur-start.
base: deblur-start
# Without the real pairs, whose tone curve teaches it to darken all blur.
datasets:
  - {path: train/video_pairs/sharp, weight: 35, downscale: [1, 2]}
  - {path: train/photos, weight: 50}
  - {path: photos, weight: 15}
steps: 2400
phases:
  - {length: 2400, patch: 128, batch: 4}
lr: 5e-4
schedule: {hold: 400}
validate_every: 600
