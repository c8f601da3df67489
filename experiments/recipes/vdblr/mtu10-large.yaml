base: mtu2
network: {units: 10, width: 48, blocks: 6}
