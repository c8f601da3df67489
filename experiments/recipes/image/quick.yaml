# A small Compact that doubles an image's size better than bicubic, after a minute or two on a laptop.
network: {name: Compact, scale: 2, arguments: {num_feat: 32, num_conv: 6}}
steps: 1500
batch: 8
patch: 32
augment: true
optimizer: soap
lr: 3e-3
clip_norm: 1
schedule: {kind: cosine, warmup: 50}
validate_every: 500
val_crop: 576
checkpoint_every: 250
log_every: 10
log_images_every: 250
image_zoom: 2
