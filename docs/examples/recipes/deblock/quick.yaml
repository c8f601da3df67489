# About a minute on a laptop.
steps: 1000
batch: 8
patch: 48
optimizer: soap
lr: 3e-3
schedule: {kind: cosine, warmup: 50}
validate_every: 250
log_images_every: 250
