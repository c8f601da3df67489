base: mtu2
network: {units: 4}
