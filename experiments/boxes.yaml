description: A box model of width 2, which the report draws as the paper's Figure 1.
datasets: [imclef07a]
models: [mbm-t]
trials: 4
seeds: 1
max_epochs: 60

parameters:
  hidden_dim: 2
  layers: 1
  lr: {min: 2e-3, max: 3e-2, distribution: log_uniform_values}
  volume_temperature: 0.5
  width_lr_factor: 10
  label_lr_factor: 2
  dropout: 0
  taxonomy_weight: 1e-4
  label_sample_percent: 100
