base: sr-x2
network: {scale: 4}
