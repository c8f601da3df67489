# The paper's codec and order of phases, for Vimeo-90k. Lengths are in epochs of each phase's own batch.
# The authors start from a trained intra codec and flow estimator. Here the first two phases train those.
epochs: 215
batch: 10
patch: 256
frames: 4
lr: 1e-4
clip_value: 5
max_loss: 10000
folders: videos
phases:
  - {name: intra, length: 40, batch: 16, learn: [intra], loss: [intra_rate, intra_distortion], variable_rate: true, milestones: [32, 37]}
  - {name: flow, length: 10, batch: 16, learn: [flow], loss: [flow_error], frames: 1}
  - {name: motion, length: 16, batch: 64, learn: [motion], loss: [motion_rate, warp_error], frames: 2}
  - {name: compensation, length: 10, batch: 64, learn: [context], loss: [prediction_error], frames: 2}
  - {name: compensation, length: 7, batch: 64, learn: [context], loss: [prediction_error]}
  - {name: inter, length: 6, batch: 58, learn: [inter], frames: 1}
  - {name: inter with context, length: 8, batch: 24, learn: [inter, context, mask], frames: 2}
  - {name: inter with context, length: 7, batch: 12, learn: [inter, context, mask]}
  - {name: joint, length: 6, batch: 24, freeze: [intra, flow], frames: 2}
  - {name: joint, length: 5, freeze: [intra, flow]}
  - {name: through time, length: 3, lr: 1e-5, freeze: [intra, flow], through_time: true, frame_weights: true}
  - {name: with flow, length: 13, lr: 1e-5, freeze: [intra], through_time: true, frame_weights: true}
  - {name: gains, length: 5, batch: 8, lr: 1e-5, learn: [motion.gains, inter.gains], through_time: true, frame_weights: true, variable_rate: true}
  - {name: variable rate, length: 25, batch: 8, lr: 1e-5, freeze: [intra], through_time: true, frame_weights: true, variable_rate: true}
  - {name: long clips, length: 34, batch: 7, lr: 1e-5, freeze: [intra], frames: 6, through_time: true, frame_weights: true, variable_rate: true}
  - {name: long clips, length: 20, batch: 4, lr: 1e-6, freeze: [intra], frames: 9, through_time: true, frame_weights: true, variable_rate: true}
validate_every_epochs: 1
limit_val: 200
checkpoint_every: 1000
