# One model for every noise level.
base: colour-25
sigma: 0..50
