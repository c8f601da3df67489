# A small MSResNet that firms up the edges of plainly shaken images after a few minutes on a laptop.
network: {architecture: msresnet, width: 16, blocks: 3, scales: 3, pixel_range: 1}
start: identity
steps: 2000
batch: 8
patch: 48
shake: {min_speed: 3, max_speed: 10, val_speed: 7}
augment: true
noise: 0.5
optimizer: soap
lr: 2e-3
clip_norm: 1
schedule: {kind: cosine, warmup: 100}
validate_every: 500
val_crop: 576
checkpoint_every: 250
log_every: 10
log_images_every: 250
image_zoom: 2
