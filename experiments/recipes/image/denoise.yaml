# Blind denoising of white noise and of a camera's.
base: sr-x2
network: {name: NAFNet, scale: 1, arguments: {width: 32, enc_blk_nums: [2, 2, 4, 8], middle_blk_num: 12, dec_blk_nums: [2, 2, 2, 2]}}
patch: 128
degradation:
  - one_of:
      - gaussian_noise: {sigma: 0..50, grey: 0.1}
      - camera_noise: {sigma: 2..40}
  - jpeg: {quality: 70..100, probability: 0.3}
