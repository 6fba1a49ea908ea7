description: Do boxes beat vectors in few dimensions? This is the paper's Figure 4.
extends: laptop
datasets: [cellcycle_fun, derisi_fun, spo_fun]
models: [mbm, mvm]
trials: 6
sweep:
  hidden_dim: [2, 4, 8, 32, 128]

# The preset's ranges are meant for wide networks. Narrow ones want larger steps and less regularisation.
parameters:
  lr: {min: 1e-3, max: 5e-2, distribution: log_uniform_values, start: [3e-3, 1e-2, 2e-2]}
  weight_decay: {min: 1e-3, max: 0.8, distribution: log_uniform_values, start: [0.3, 0.1, 0.01]}
  layers: {values: [1, 2, 3], start: [2, 2, 1]}
  layer_norm: false
per_model:
  mvm:
    dropout: {min: 0, max: 0.4, start: [0.3, 0, 0]}
  mbm:
    volume_temperature: {min: 4, max: 64, distribution: log_uniform_values, start: [7, 16, 32]}
