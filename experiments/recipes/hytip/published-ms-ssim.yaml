base: published
distortion: ms-ssim
metrics: [psnr, ms-ssim]
