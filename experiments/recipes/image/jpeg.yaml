# Removing JPEG artefacts of any quality.
base: denoise
degradation:
  - jpeg: {quality: 10..95, subsampling: ["4:2:0", "4:4:4"]}
val_degradation:
  - jpeg: {quality: 20}
