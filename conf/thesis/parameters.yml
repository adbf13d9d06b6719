# The thesis's own settings: kedro run --env=thesis. docs/thesis.md says where each comes from.

cleaning:
  incomplete: drop

split:
  protocol: select_on_test

face:
  method: none
  size: 224
  sequence_size: 56

flow:
  preset: faithful
  scale: per_frame
  remove_head_motion: false

window:
  length: 15
  padding: black

model:
  detail_grid: 0
  precision: float32
  recurrence: lstm
  feature_noise: 0
  dropout: 0
  normalise: false
  softmax_units: 1000

training:
  epochs: 30
  learning_rate: 0.001
  backbone_rate_factor: 1
  weight_decay: 0
  momentum: 0.5
  batch_size: 32
  run_length: 1
  class_weighting: false
  monitor: f1
  patience: 4
  slow_down_after: 2
  threshold: 0.5
  mixed_precision: false

compare:
  grid:  # the thesis's grid is not known
    training:
      learning_rate: null
    model:
      dropout: null
