# Classical super-resolution: bicubic inputs and L1, as such networks are usually trained on DIV2K.
network: {name: SPAN, scale: 2}
steps: 500000
batch: 32
patch: 64
optimizer: adam
betas: [0.9, 0.99]
lr: 2e-4
ema: 0.999
schedule: {kind: milestones, milestones: [250000, 400000, 450000, 475000], factor: 0.5}
lpips: {backbone: vgg}
validate_every: 5000
