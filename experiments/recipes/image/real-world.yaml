# Real-ESRGAN's two rounds of degradation (Wang et al., 2021), under L1. The scale is that of --init, or else 4.
network: {name: Compact}
steps: 1000000
batch: 48
patch: 64
optimizer: adam
betas: [0.9, 0.99]
lr: 2e-4
ema: 0.999
lpips: {backbone: vgg}
validate_every: 5000
val_crop: 512
degradation:
  - one_of:
      - blur: {sigma: 0.2..3, side: 7..21, probability: 0.9}
      - sinc: {cutoff: 0.333..1, side: 7..11, probability: 0.0375}
      - sinc: {cutoff: 0.2..1, side: 13..21, probability: 0.0625}
  - resize: {of: current, factor: 0.15..1.5, up: 0.2, keep: 0.1}
  - one_of:
      - gaussian_noise: {sigma: 1..30, grey: 0.4}
      - shot_noise: {strength: 0.05..3, grey: 0.4}
  - jpeg: {quality: 30..95}
  - probability: 0.8
    one_of:
      - blur: {sigma: 0.2..1.5, side: 7..21, probability: 0.9}
      - sinc: {cutoff: 0.333..1, side: 7..11, probability: 0.0375}
      - sinc: {cutoff: 0.2..1, side: 13..21, probability: 0.0625}
  - resize: {of: final, factor: 0.3..1.2, up: 0.3, keep: 0.3}
  - one_of:
      - gaussian_noise: {sigma: 1..25, grey: 0.4}
      - shot_noise: {strength: 0.05..2.5, grey: 0.4}
  - shuffled:
      - [resize, sinc: {cutoff: 0.333..1, probability: 0.8}]
      - jpeg: {quality: 30..95}
