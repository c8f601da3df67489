# Nah, Kim and Lee's network, trained as published on GoPro.
network: {architecture: msresnet, width: 64, blocks: 19, scales: 3, pixel_range: 255}
epochs: 1000
batch: 16
patch: 256
blur_folder: blur_gamma
loss: l1
saturation: 0.5
noise: 2
optimizer: adam
lr: 1e-4
schedule: {kind: milestones, milestones: [500, 750, 900], factor: 0.5}
validate_every_epochs: 10
checkpoint_every_epochs: 10
save_results: tenth
