# A small D2C-SR that doubles an image's size far better than bicubic, after a few minutes on a laptop.
network: {scale: 2, width: 16, blocks: 1, reduction: 4, blend_width: 16}
start: identity
steps: 1200
batch: 8
patch: 24
augment: true
optimizer: soap
lr: 4e-3
clip_norm: 1
schedule: {kind: cosine, warmup: 100}
divergence: {weight: 2e-3, start: 200, period: 300, active: 100, decay_every: 600}
validate_every: 300
val_crop: 576
checkpoint_every: 100
log_every: 10
log_images_every: 100
image_zoom: 2
