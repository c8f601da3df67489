# The paper's denoiser, trained as published. The patch grows as the batch shrinks.
network: {channels: 3, width: 48, blocks: [4, 6, 6, 8], refinement: 4, heads: [1, 2, 4, 8], norm_bias: false}
sigma: 25
steps: 300000
batch: 64
patch: 128
phases:
  - {length: 92000, patch: 128, batch: 64}
  - {length: 64000, patch: 160, batch: 40}
  - {length: 48000, patch: 192, batch: 32}
  - {length: 36000, patch: 256, batch: 16}
  - {length: 36000, patch: 320, batch: 8}
  - {length: 24000, patch: 384, batch: 8}
mixup: {probability: 0.5, alpha: 1.2}
optimizer: adamw
lr: 3e-4
weight_decay: 1e-4
clip_norm: 0.01
schedule: {kind: cosine, hold: 92000, final_lr: 1e-6}
validate_every: 4000
checkpoint_every: 1000
