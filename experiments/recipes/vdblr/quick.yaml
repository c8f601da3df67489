# A small MTU that learns something you can see in a few minutes on a laptop.
network: {units: 2, width: 16, blocks: 1, radius: 4}
start: identity
steps: 900
batch: 4
frames: 4
patch: 48
shuffle_colours: true
optimizer: soap
lr: 4e-3
clip_norm: 1
schedule: {kind: cosine, warmup: 30}
validate_every: 200
val_frames: 30
val_crop: 576
checkpoint_every: 100
log_every: 10
pictures_every: 100
