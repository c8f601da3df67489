# One gentle round, for ordinary photographs: a little soft, a little noisy, and mostly saved as JPEG.
base: real-world
degradation:
  - blur: {sigma: 0.2..1.5, probability: 0.7}
  - resize: {methods: [area, bilinear, bicubic, lanczos]}
  - probability: 0.6
    one_of:
      - gaussian_noise: {sigma: 1..8, grey: 0.4}
      - camera_noise: {sigma: 1..12}
  - jpeg: {quality: 60..98, probability: 0.8}
