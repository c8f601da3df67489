# Defocus deblurring of single images, on pairs such as DPDD, with the paper's common schedule.
base: colour-25
pairs_only: true
network: {norm_bias: true}
mixup: {probability: 0}
