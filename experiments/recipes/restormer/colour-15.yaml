base: colour-25
sigma: 15
