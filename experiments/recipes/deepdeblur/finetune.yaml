# The default with --init: small steps, so that the model keeps what it knows.
base: quick
steps: 300
patch: 64
batch: 4
augment: false
freeze_batch_norm: true
optimizer: adam
lr: 1e-5
schedule: {kind: cosine, warmup: 50}
validate_every: 100
