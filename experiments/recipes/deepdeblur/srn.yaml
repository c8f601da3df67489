# Tao et al.'s network, on GoPro's linear blur.
base: msresnet
network: {architecture: srn, width: 32, blocks: 3}
epochs: 2000
blur_folder: blur
loss: mse
schedule: {kind: polynomial, power: 0.3, milestones: []}
