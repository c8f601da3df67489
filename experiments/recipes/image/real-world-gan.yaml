# Real-ESRGAN's second stage. Start it from a model that has learned under L1, with --init.
base: real-world
steps: 400000
lr: 1e-4
losses: {l1: 1, perceptual: 1, gan: 0.1}
best_by: lpips
