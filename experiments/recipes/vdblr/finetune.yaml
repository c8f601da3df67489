# The default with --init: small steps, so that the model keeps what it knows.
base: deblur-video
init: deblur-video
data: builtin
val_data: null
steps: 300
batch: 6
optimizer: adam
lr: 3e-5
schedule: {kind: cosine, warmup: 20, hold: 0}
validate_every: 100
val_frames: 30
val_crop: 576
log_every: 10
log_images_every: 100
