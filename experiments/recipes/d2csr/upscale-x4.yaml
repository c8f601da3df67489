# A bundled model. All but its upsamplers start from the one for x2 (as in Lim et al., EDSR, CVPR Workshops 2017).
base: upscale-x2
network: {scale: 4}
init: upscale-x2
strict_init: false
steps: 4200
lr: 1.5e-3
