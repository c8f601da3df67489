base: colour-ranged
network: {channels: 1}
