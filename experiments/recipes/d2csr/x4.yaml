# The paper's network, trained as published. Positions count in epochs.
network: {scale: 4, width: 64, blocks: 4, reduction: 16, blend_width: 64}
epochs: 20000
batch: 4
patch: 96
optimizer: adam
lr: 1e-4
weight_decay: 1e-8
schedule:
  kind: milestones
  milestones: [2000, 4000, 6000, 8000, 10000, 12000, 14000, 16000, 18000]
  factor: 0.5
divergence: {weight: 2e-5, start: 201, period: 1000, active: 200, decay_every: 2000, decay: 0.5}
validate_every_epochs: 50
checkpoint_every_epochs: 10
