# Deraining, on pairs such as Rain13K, with the paper's common schedule.
base: colour-25
pairs_only: true
network: {norm_bias: true}
mixup: {probability: 0}
protocol: y
crop: 0
