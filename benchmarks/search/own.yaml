description: A wide space as a user might write it, without a start, for live.py.
max_epochs: 30
patience: 6
parameters:
  lr: {min: 1e-5, max: 1e-1, distribution: log_uniform_values}
  weight_decay: {min: 1e-6, max: 0.3, distribution: log_uniform_values}
  batch_size: [32, 64, 128, 256]
  hidden_dim: {min: 16, max: 200, distribution: log_uniform_values}
  layers: {min: 1, max: 4}
  activation: [relu, gelu, sigmoid, softplus]
  layer_norm: [false, true]
  dropout: {min: 0, max: 0.6}
  input_dropout: {min: 0, max: 0.5}
  scaling: [standard, robust, quantile]
  row_weighting: {min: 0, max: 1}
  averaging_epochs: {min: 0, max: 6}
