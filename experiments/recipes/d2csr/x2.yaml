base: x4
network: {scale: 2}
