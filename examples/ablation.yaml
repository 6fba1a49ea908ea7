description: Three variants of MBM, each with one thing changed.
datasets: [synthetic_tree, synthetic_dag]
models: [mbm, narrow, cold, fixed-widths]
trials: 3
seeds: 3
max_epochs: 10

variants:
  narrow: {model: mbm, hidden_dim: 16}
  cold: {model: mbm, volume_temperature: 0.5}
  fixed-widths: {model: mbm, width_lr_factor: 1e-6}

parameters:
  lr: {min: 1e-3, max: 1e-2, distribution: log_uniform_values}
  volume_temperature: {min: 1, max: 8, distribution: log_uniform_values}
  hidden_dim: 64
