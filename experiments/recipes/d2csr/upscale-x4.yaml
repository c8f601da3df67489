# A bundled model. All but its upsamplers start from the one for x2 (as in Lim et al., EDSR, CVPR Workshops 2017).
base: upscale-x2
network: {scale: 4}
init: upscale-x2
strict_init: false
degradation:
  - jpeg: {quality: 30..90, subsampling: ["4:2:0", "4:2:0", "4:2:0", "4:4:4"], shift: true, probability: 0.35}
steps: 4200
phases:
  - {length: 3500, patch: 24, batch: 8}
  - {length: 700, patch: 40, batch: 4}
lr: 1.5e-3
