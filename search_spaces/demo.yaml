description: All eight models on built-in data, in a few minutes on two cores.
datasets: [digits, synthetic_tree, synthetic_dag]
models: [paper]
trials: 8
seeds: 3
max_epochs: 20
patience: 5
rungs: [6]
reduction_factor: 2

parameters:
  lr: {min: 1e-3, max: 2e-2, distribution: log_uniform_values, start: 5e-3}
  hidden_dim: {values: [32, 64, 128], start: 64}
  layers: {values: [1, 2], start: 2}
  dropout: {min: 0, max: 0.2, start: 0}
  batch_size: {value: 64}
  volume_temperature: {min: 1, max: 8, distribution: log_uniform_values, start: 2}
  taxonomy_weight: {min: 1e-5, max: 1e-2, distribution: log_uniform_values, start: 1e-3}
