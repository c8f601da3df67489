base: colour-50
network: {channels: 1}
