# Blind denoising of white noise and of a camera's.
base: sr-x2
network: {name: NAFNet, scale: 1}
patch: 128
degradation:
  - one_of:
      - gaussian_noise: {sigma: 0..50, grey: 0.1}
      - camera_noise: {sigma: 2..40}
  - jpeg: {quality: 70..100, probability: 0.3}
