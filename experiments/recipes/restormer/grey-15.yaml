base: colour-15
network: {channels: 1}
