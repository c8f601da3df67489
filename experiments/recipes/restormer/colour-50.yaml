base: colour-25
sigma: 50
