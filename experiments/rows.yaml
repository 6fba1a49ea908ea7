description: Do boxes beat vectors with few training rows?
extends: laptop
datasets: [cellcycle_fun, derisi_fun, spo_fun]
models: [mbm, mvm]
trials: 6
sweep:
  train_share: [0.03, 0.1, 0.3, 1]

parameters:
  hidden_dim: 128
  batch_size: {values: [16, 64], start: [64, 16, 16]}  # 3% of the rows are less than one batch of 64
