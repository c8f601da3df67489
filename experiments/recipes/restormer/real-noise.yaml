# Denoising real photographs, on pairs such as SIDD, with the paper's common schedule.
base: colour-25
pairs_only: true
