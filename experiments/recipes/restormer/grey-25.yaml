base: colour-25
network: {channels: 1}
