# The default with --init: small steps, so that the model keeps what it knows.
base: quick
steps: 300
patch: 32
batch: 4
augment: false
divergence: {weight: 0}
end_to_end: true  # the branches of a model that was trained so are no results by themselves
freeze_batch_norm: true
optimizer: adam
lr: 1e-5
schedule: {kind: cosine, warmup: 50}
validate_every: 100
